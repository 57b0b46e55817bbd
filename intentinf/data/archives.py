"""The files of a published data set, whether or not its archive was unpacked."""

import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import IO

from intentinf.data.logs.files import is_litter
from intentinf.data.logs.unpacking import reading

Member = tuple[PurePosixPath, IO[bytes]]


@contextmanager
def members(path: Path, pattern: str) -> Iterator[Iterator[Member]]:
    """Each file whose name fits, opened in its turn. Nothing is extracted to disk."""
    with reading(path, "a folder, a zip or a tar archive", tarfile.TarError, zipfile.BadZipFile):
        yield _members(path, pattern)


def _members(path: Path, pattern: str) -> Iterator[Member]:
    def wanted(name: str) -> bool:
        return fnmatch(PurePosixPath(name).name, pattern) and not is_litter(name)

    if path.is_dir():
        names = (found.relative_to(path).as_posix() for found in sorted(path.rglob(pattern)))
        for name in filter(wanted, names):
            with (path / name).open("rb") as file:
                yield PurePosixPath(name), file
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            for name in filter(wanted, zipped.namelist()):
                with zipped.open(name) as member:
                    yield PurePosixPath(name), member
    else:
        with tarfile.open(path) as tarred:
            for entry in tarred:
                if entry.isfile() and wanted(entry.name) and (stream := tarred.extractfile(entry)):
                    yield PurePosixPath(entry.name), stream
