"""Child processes that do not outlive an interrupted run."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from intentinf.errors import IntentinfError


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


def run(
    command: Sequence[str | Path], cwd: Path, environment: Mapping[str, str] | None = None
) -> tuple[int, str]:
    """The exit status and everything printed."""
    with unwinding_on_sigterm():
        try:
            child = subprocess.Popen(
                command,
                cwd=cwd,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            )
        except OSError as error:
            raise IntentinfError(f"Could not start {command[0]}: {error.strerror}.") from error
        with child:
            try:
                output, _ = child.communicate()
            except BaseException:
                _kill_descendants(child.pid)
                child.kill()
                raise
    return child.returncode, output.strip()


def end_with_parent(parent: int) -> None:
    """Have this worker and its children end when the parent does, even by SIGKILL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        _kill_descendants(os.getpid())
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _kill_descendants(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        for descendant in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                descendant.kill()
