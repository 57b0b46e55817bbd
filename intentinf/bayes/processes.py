"""Stan and compiler processes that do not outlive an interrupted run."""

import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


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
def workspace(parent: str | None = None) -> Iterator[Path]:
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


def end_with_parent(parent: int) -> None:
    """Have this worker and its children end when the parent does, even by SIGKILL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        _kill_descendants(naming="")
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _kill_descendants(naming: str) -> None:
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if naming in " ".join(process.cmdline()):
                process.kill()
