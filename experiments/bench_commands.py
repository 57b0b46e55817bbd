"""Times whole commands as a user runs them, start-up included, and prints a Markdown table."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil

from experiments.earlier import FIRST_RELEASE, checkout
from intentinf.data.config import WahSimConfig
from intentinf.data.loading import load_sequences

RUN = str(Path(__file__).resolve().parents[1] / "run.py")
SIZES = {"small": 1, "large": 10}  # times the default simulated data set
MAIN_JOB = ["-m", "intention=0,1,2"]
FILTER = "sampler=filter"


def seconds(arguments: Sequence[str], folder: Path, lines: str = "", code: int = 0) -> float:
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"WANDB_MODE": "offline"},
        input=lines,
        capture_output=True,
        text=True,
    )
    if done.returncode != code:
        sys.exit(f"{' '.join(arguments)} failed:\n{done.stderr}")
    return time.perf_counter() - started


def write_log(scale: int, path: Path) -> pd.DataFrame:
    default = WahSimConfig()
    sizes = {key: scale * getattr(default, key) for key in ("n_train", "n_test1", "n_test2")}
    sequences = load_sequences(WahSimConfig(**sizes))
    log = sequences.table.iloc[sequences.actions.owners]
    log = log.assign(action=np.array(sequences.action_names)[sequences.actions.values])
    log.to_csv(path, index=False)
    return log


def start_up(folder: Path) -> Iterator[tuple[str, float]]:
    """The best of three, since a cold disk cache would be most of one."""
    for name, arguments, code in [
        ("`import intentinf`", ["-c", "import intentinf"], 0),
        ("`--help`", [RUN, "--help"], 0),
        ("A config error", [RUN, "trainer.max_epochs=0"], 1),
        ("`task=doctor`", [RUN, "task=doctor"], 0),
    ]:
        yield name, min(seconds(arguments, folder, code=code) for _ in range(3))


def main_job(folder: Path) -> Iterator[tuple[str, float]]:
    now = seconds([RUN, *MAIN_JOB], folder)
    yield f"`{' '.join(MAIN_JOB)}`", now
    with checkout(FIRST_RELEASE) as earlier:
        seconds(["-m", "intentinf.bayes.cmdstan"], earlier)  # which compiles its Stan program
        then = seconds(["run.py", *MAIN_JOB], earlier)
    yield f"The same in release 0.1.0 ({then / now:.2f}×)", then
    yield f"`{' '.join([*MAIN_JOB, FILTER])}`", seconds([RUN, *MAIN_JOB, FILTER], folder)


def big_log(folder: Path) -> Iterator[tuple[str, float]]:
    """Memory is that of all its processes, with what they share counted once."""
    peak = 0
    with ThreadPoolExecutor(1) as thread:
        taken = thread.submit(seconds, [RUN, "dataset.n_test1=20000"], folder)
        while not wait([taken], timeout=1).done:
            with suppress(psutil.Error):
                family = psutil.Process().children(recursive=True)
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
    yield f"The default run with 20,000 test sequences, in {peak / 1e9:.2f} GB", taken.result()


def launchers(folder: Path) -> Iterator[tuple[str, float]]:
    sweep = [RUN, *MAIN_JOB, "seed=0,1,2,3", FILTER, "report.save_figures=false"]
    in_turn = seconds(sweep, folder)
    yield "A sweep of 4 seeds with the filter", in_turn
    at_once = seconds([*sweep, "hydra/launcher=parallel"], folder)
    yield f"The same with `hydra/launcher=parallel` ({in_turn / at_once:.2f}×)", at_once


def tasks(size: str, folder: Path) -> Iterator[tuple[str, float]]:
    log = write_log(SIZES[size], folder / f"{size}.csv")
    data, model = ["dataset=events", f"dataset.path={size}.csv"], f"model_dir={size}/model"
    events = log[["sequence_id", "action"]].rename(columns={"sequence_id": "session"})
    lines = "".join(json.dumps(event) + "\n" for event in events.to_dict("records"))
    about = f"{log['sequence_id'].nunique():,} sequences, {len(log):,} actions"
    for task, arguments in {
        "describe": data,
        "train": [*data, FILTER, f"output_dir={size}"],
        "infer": [f"from_dir={size}", FILTER],
        "predict": [*data, model, FILTER],
        "track": [model],
        "cross_validate": [*data, FILTER, "user_folds=2"],
    }.items():
        command = [RUN, f"task={task}", *arguments]
        yield f"`task={task}`, {about}", seconds(command, folder, lines * (task == "track"))


def main() -> None:
    parts = {part.__name__: part for part in (start_up, main_job, launchers, big_log)}
    parts |= {size: partial(tasks, size) for size in SIZES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    chosen = parser.parse_args().only
    print(f"{os.cpu_count()} cores; simulated data; the task rows use `{FILTER}`.\n")
    print("| Command | Seconds |\n|---|---:|")
    with TemporaryDirectory() as folder:
        for name in chosen:
            for label, taken in parts[name](Path(folder)):
                print(f"| {label} | {taken:.2f} |", flush=True)


if __name__ == "__main__":
    main()
