"""A file's bytes or text, gzipped or in an archive, within the size limit."""

import gzip
import json
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import IO

from intentinf.data import limits
from intentinf.errors import InputError

_CHUNK = 1 << 24
# Hidden files, Excel's lock files, and what Spark and macOS leave behind.
_LITTER = (".", "~$", "_SUCCESS", "__MACOSX")
Member = tuple[PurePosixPath, IO[bytes]]


@contextmanager
def reading(source: object, what: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's complaints about a file into one that names it."""
    complaints: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error, *errors)
    try:
        yield
    except InputError:
        raise
    except complaints as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{source} cannot be read as {what} ({cause}); is it cut off, or another format?"
        ) from error


def read_bytes(path: Path) -> bytes:
    with reading(path, "a file"):
        limits.check_bytes(path.stat().st_size, path)
        raw = path.read_bytes()
    # By content, because browsers unpack a download and keep its name.
    if not raw.startswith(b"\x1f\x8b"):
        return raw
    with reading(path, "gzip"), gzip.open(path) as file:
        # Measured first, so that too large a file never fills the memory.
        while file.read(_CHUNK):
            limits.check_bytes(file.tell(), path)
        size = file.tell()
        file.seek(0)
        return file.read(size)


def read_text(path: Path, encoding: str | None) -> str:
    """In the encoding named, or else in whichever of UTF-8, UTF-16 and UTF-32 it begins as."""
    raw, fix = read_bytes(path), "save it as UTF-8, or name it, as in dataset.encoding=cp1252"
    try:
        text = raw.decode(encoding or json.detect_encoding(raw))
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path} is in another encoding ({error}); {fix}.") from error
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise InputError(f"{path}, line {line}: a NUL byte; if the encoding is the cause, {fix}.")
    return text


def is_litter(path: Path | str) -> bool:
    return any(part.startswith(_LITTER) for part in Path(path).parts)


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
