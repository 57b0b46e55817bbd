"""A file in any of the formats, or a folder of them, as one log."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa

from intentinf.data import limits
from intentinf.data.formats.opening import is_litter, reading
from intentinf.data.labels import listed
from intentinf.data.logs.categories import (
    from_texts,
    natural,
)
from intentinf.data.logs.columns import Wanted, spelling
from intentinf.data.logs.raw import RawLog, stack
from intentinf.errors import InputError

# Each reader is imported, with its library, only when a file needs it.
READERS = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".tab": "delimited",
    ".txt": "delimited",
    ".xlsx": "spreadsheets",
    ".xlsm": "spreadsheets",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "json_lines",
    ".ndjson": "json_lines",
    ".json": "json_lines",
    ".xes": "xes",
}
_FORMATS = "CSV, TSV, xlsx, Parquet, JSON Lines or XES"


def existing_path(path: str | None, dataset: str, wanted: str) -> Path:
    if not path:
        raise InputError(f"dataset={dataset} needs dataset.path=PATH: {wanted}.")
    found = Path(path).expanduser()
    if not found.exists():
        raise InputError(f"{found} does not exist; dataset.path must be {wanted}.")
    return found


def read_log(wanted: Wanted) -> RawLog:
    config = wanted.config
    path = existing_path(config.path, config.name, f"a {_FORMATS} file, or a folder of them")
    return _read_folder(path, wanted) if path.is_dir() else _read_file(path, wanted)


def without_suffix(name: str) -> str:
    return str(_unzipped(Path(name)).with_suffix(""))


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _reader_of(path: Path) -> str | None:
    return READERS.get(_unzipped(path).suffix.lower())


def _read_file(path: Path, wanted: Wanted) -> RawLog:
    reader = _reader_of(path)
    if reader is None:
        raise InputError(f"{path} is in no format that is read; save it as {_FORMATS}.")
    log = import_module(f"{__package__}.{reader}").read(path, wanted).tidied()
    if not len(log):
        raise InputError(f"{path} has no events: it is empty, or holds only a header.")
    return log


def _read_folder(folder: Path, wanted: Wanted) -> RawLog:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    names = sorted((path.as_posix() for path in found if not is_litter(path)), key=natural)
    logs = [name for name in names if _is_log(Path(name))]
    if not logs:
        raise InputError(f"{folder} holds no {_FORMATS} file; check dataset.path.")
    parts, size = [], 0
    headers: dict[str, str] = {}  # the first file's spelling of each column stands for all
    for name in logs:
        log = _read_file(folder / name, wanted)
        size += log.cells.nbytes
        limits.check_bytes(size, folder)
        columns = [headers.setdefault(spelling(column), column) for column in log.names]
        if len(set(columns)) == len(columns):
            log = replace(log, cells=log.cells.rename_columns(columns))
        parts.append(log)
    with reading(folder, "files of one kind", pa.ArrowException):
        cells = stack([log.cells for log in parts])
    notes = list(dict.fromkeys(note for log in parts for note in log.notes))
    if others := sorted(set(names) - set(logs)):
        notes.append(f"Left out files that are not logs: {listed(others)}.")
    files = from_texts(np.repeat(np.arange(len(logs)), list(map(len, parts))), logs)
    rows = np.concatenate([log.rows for log in parts])
    return RawLog(str(folder), cells, rows, parts[0].unit, files, tuple(notes), parts[0].declared)


def _is_log(path: Path) -> bool:
    return _reader_of(path) is not None and path.stem.lower() not in ("readme", "license")
