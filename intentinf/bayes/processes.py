"""Workers, compilers and Stan processes that do not outlive an interrupted run."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import joblib
import psutil
from joblib.externals import loky
from rich.console import Console
from rich.progress import track

from intentinf.errors import IntentinfError

Result = TypeVar("Result")


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Make SIGTERM run `finally` blocks, as Ctrl-C does, unless the program handles it itself."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return

    def unwind(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def scratch_folder(parent: str | None = None) -> Iterator[Path]:
    """A temporary folder. An interruption ends the child processes that were told to work in it."""
    with unwinding_on_sigterm():
        folder = Path(tempfile.mkdtemp(prefix="intentinf-stan-", dir=parent))
        try:
            yield folder
        except BaseException:
            # The folder goes first, so that the chains CmdStanPy still has queued cannot start.
            shutil.rmtree(folder, ignore_errors=True)
            _kill_descendants(naming=folder.name)
            raise
        shutil.rmtree(folder)


def in_workers(calls: Iterable[Callable[[], Result]], count: int, workers: int) -> Iterator[Result]:
    """Their results in order, with a progress bar. Workers are single-threaded; 1 means here."""
    console = Console(stderr=True)
    quiet = not (console.is_terminal or console.is_jupyter) or count == 1
    tied = {"initializer": _end_with_parent, "initargs": (os.getpid(),)}
    with (
        unwinding_on_sigterm(),
        joblib.parallel_config("loky", inner_max_num_threads=1, **tied),
        warnings.catch_warnings(),
    ):
        # Loky takes a late import of torch for a leak, and replaces the worker at no loss.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        parallel = joblib.Parallel(workers, return_as="generator", batch_size=1)
        done = parallel(joblib.delayed(call)() for call in calls)
        try:
            yield from done if quiet else track(done, "Posteriors", count, console=console)
        except BrokenExecutor as error:
            raise IntentinfError(
                "A sampling process died (out of memory?); run the command again."
            ) from error


def stop_workers() -> None:
    """They otherwise wait for the next call, and keep their memory."""
    loky.get_reusable_executor(reuse=True).shutdown()


@contextmanager
def in_background(calls: Iterable[Callable[[], object]]) -> Iterator[None]:
    """One silent process makes these calls in turn, as far as it gets before this ends."""
    environment = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    with tempfile.TemporaryFile() as parcel:
        pickle.dump([partial(_end_with_parent, os.getpid()), *calls], parcel)
        parcel.seek(0)
        program = "import pickle, sys; [call() for call in pickle.load(sys.stdin.buffer)]"
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            stdin=parcel,
            stderr=subprocess.DEVNULL,
            env=os.environ | environment,
        )
    try:
        yield
    finally:
        process.kill()
        process.wait()


def _end_with_parent(parent: int) -> None:
    """Have this worker and its children end when the parent does, even by SIGKILL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        while True:  # The first may only unwind a `scratch_folder`, which ends Stan.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
            time.sleep(0.5)

    threading.Thread(target=watch, daemon=True).start()


def _kill_descendants(naming: str) -> None:
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if naming in " ".join(process.cmdline()):
                process.kill()
