"""All that needs a GPU: its tests, the headline multirun, and the training benchmark."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from experiments import bench_training
from experiments.bench_commands import FILTER, MAIN_JOB, RUN, seconds
from experiments.earlier import ROOT
from experiments.real_logs import print_table
from intentinf.bayes.stan.toolchain import find_cmdstan
from intentinf.devices import choose_device
from intentinf.errors import InputError


def multirun(device: str) -> str:
    arguments = [*MAIN_JOB, *[FILTER] * (find_cmdstan() is None)]
    with TemporaryDirectory() as folder:
        taken = seconds([RUN, *arguments, "output_dir=."], Path(folder))
        jobs, metrics = (
            json.loads(Path(folder, f"{name}.json").read_text()) for name in ("training", "metrics")
        )
    if (used := {job["device"] for job in jobs.values()}) != {device}:
        sys.exit(f"The multirun trained on {', '.join(used)}, and not on {device}.")
    accuracy = metrics["overall"]["accuracy"]
    return f"`{' '.join(arguments)}`: {taken:.0f} s, accuracy {accuracy:.1%} on simulated data"


def main() -> None:
    try:
        choose_device("cuda", "trainer.accelerator")
    except InputError as error:
        sys.exit(f"Nothing was measured: {error}")
    failed = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "gpu"], cwd=ROOT
    ).returncode
    rows = [["GPU tests", "FAILED" if failed else "passed"], ["Multirun", multirun("cuda")]]
    print_table([torch.cuda.get_device_name(), f"torch {torch.__version__}"], rows)
    bench_training.main("cuda")
    sys.exit(failed)


if __name__ == "__main__":
    main()
