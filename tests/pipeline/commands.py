"""Runs the real command line in a process of its own.

Importing the libraries takes longer than a tiny run, so most commands are forked from a server that
has imported them once.
"""

import multiprocessing
import os
import runpy
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from joblib.externals.loky import get_reusable_executor

ROOT = Path(__file__).resolve().parents[2]
RUN = ROOT / "run.py"
PATIENCE = 600

SMALL_DATA = ["dataset.n_train=24", "dataset.n_test1=6", "dataset.n_test2=3"]
SHORT_TRAINING = ["trainer.max_epochs=3", "trainer.folds=2"]
FEW_OUTPUTS = ["inference.fractions=[0.5,1]", "report.save_figures=false", "wandb.mode=disabled"]
QUICK = [*SHORT_TRAINING, *FEW_OUTPUTS, "sampler=filter", "baselines=false"]
TINY = [*SMALL_DATA, *QUICK]

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        *("intentinf.training.job", "intentinf.training.fitting", "intentinf.pipeline.conclusion"),
        *("intentinf.evaluation.baselines", "torch._dynamo", "matplotlib.figure", "wandb"),
        *("intentinf.pipeline.main", "intentinf.pipeline.launch", "intentinf.reporting.comparison"),
        *("intentinf.evaluation.model_metrics", "intentinf.data.presets.events", "torch.profiler"),
        *("matplotlib.backends.backend_svg", "matplotlib.backends.backend_agg"),
    ]
)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    def ok(self):
        assert self.code == 0, self.err
        return self

    def refused(self, *words):
        """One line of error with these words, and no traceback."""
        assert self.code == 1, self.err
        assert "Traceback" not in self.err, self.err
        (line,) = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        assert all(word in line for word in words), line
        return self

    @property
    def trained(self):
        """The jobs that really trained."""
        lines = self.err.splitlines()
        return [line.partition(": trained")[0] for line in lines if ": trained in" in line]

    @property
    def suggested_arguments(self):
        """Those of the command that a failed run says completes it."""
        return shlex.split(self.err.partition("to complete the rest:\n")[2].splitlines()[0])[2:]


def environment(**changes):
    """Without the user's W&B account, so that no test can reach a server."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("WANDB_")}
    return kept | {"WANDB_MODE": "offline", "COLUMNS": "200"} | changes


class Command:
    """A running command, in a process group of its own. `prelude` is Python to run before it."""

    def __init__(self, *arguments, cwd, env=None, stdin="", prelude=""):
        self._streams = TemporaryDirectory()
        streams = Path(self._streams.name)
        (streams / "0").write_text(stdin, "utf-8")
        options = (list(map(str, arguments)), cwd, environment(**env or {}), streams, prelude)
        self.process = _forks.Process(target=_run, args=options)
        self.process.start()

    def wait_until(self, happened):
        deadline = time.monotonic() + PATIENCE
        while not happened():
            assert self.process.is_alive(), self.finish().err
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def finish(self):
        self.process.join(PATIENCE)
        self.process.kill()
        with self._streams as streams:
            out, err = (Path(streams, name).read_text("utf-8") for name in "12")
        return Outcome(self.process.exitcode, out, err)


def run(*arguments, **options):
    return Command(*arguments, **options).finish()


def run_fresh(*arguments, cwd, env=None, program=(sys.executable, RUN)):
    """In a new interpreter, for what depends on imports or starts processes of its own."""
    done = subprocess.run(
        [*program, *arguments],
        cwd=cwd,
        env=environment(**env or {}),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


def _run(arguments, cwd, env, streams, prelude):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(os.open(streams / "0", os.O_RDONLY), 0)
    for stream in (1, 2):
        os.dup2(os.open(streams / str(stream), os.O_WRONLY | os.O_CREAT), stream)
    sys.stdin = open(0, encoding="utf-8")  # noqa: SIM115
    sys.argv, sys.orig_argv = [str(RUN), *arguments], [sys.executable, str(RUN), *arguments]
    exec(prelude, {})
    try:
        runpy.run_path(str(RUN), run_name="__main__")
    finally:
        # An interpreter does this at exit; a forked one would wait for idle workers to time out.
        get_reusable_executor(reuse=True).shutdown()
