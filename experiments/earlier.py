"""Runs a function on an earlier revision of the package, for comparisons in one run."""

import inspect
import json
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

FIRST_RELEASE = "4e63d11"
ROOT = Path(__file__).resolve().parents[1]


@contextmanager
def checkout(revision: str) -> Iterator[Path]:
    archive = subprocess.check_output(["git", "archive", revision], cwd=ROOT)
    with TemporaryDirectory() as folder, tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
        yield Path(folder)


def at_revision(revision: str | None, function: Callable[..., Any], *args: Any) -> Any:
    """In a new process; None is this checkout. The function does its own imports, and takes and
    gives what JSON can hold."""
    call = f"import json; print(json.dumps({function.__name__}(*{args!r})))"
    with checkout(revision) if revision else nullcontext(ROOT) as folder:
        command = [sys.executable, "-c", inspect.getsource(function) + call]
        return json.loads(subprocess.check_output(command, cwd=folder).splitlines()[-1])
