"""A file in any of the formats, or a folder of them, as one log."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa

from intentinf.data import limits
from intentinf.data.formats.opening import is_litter, reading
from intentinf.data.formats.paths import columns_in, fields_of
from intentinf.data.labels import listed, quoted
from intentinf.data.logs.categories import (
    from_texts,
    natural,
)
from intentinf.data.logs.columns import Header, Wanted, find_probabilities, spelling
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
_MOST_FOREIGN_COLUMNS = 2000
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
    if path.is_dir():
        return _read_folder(path, wanted)
    log = read_file(path, wanted)
    return _with_path_columns(log, np.zeros(len(log), int), [path.resolve().as_posix()], wanted)


def without_suffix(name: str) -> str:
    return str(_unzipped(Path(name)).with_suffix(""))


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _reader_of(path: Path) -> str | None:
    return READERS.get(_unzipped(path).suffix.lower())


def read_file(path: Path, wanted: Wanted) -> RawLog:
    reader = _reader_of(path)
    if reader is None:
        raise InputError(f"{path} is in no format that is read; save it as {_FORMATS}.")
    log = import_module(f"{__package__}.{reader}").read(path, wanted).tidied()
    if not len(log):
        raise InputError(f"{path} has no events: it is empty, or holds only a header.")
    return log


def _read_folder(folder: Path, wanted: Wanted) -> RawLog:
    found = (path.relative_to(folder) for path in folder.rglob("*") if _is_events(path, wanted))
    names = sorted((path.as_posix() for path in found if not is_litter(path)), key=natural)
    logs = [name for name in names if _is_log(Path(name))]
    if not logs:
        raise InputError(f"{folder} holds no {_FORMATS} file; check dataset.path.")
    parts, size = list[RawLog](), 0
    headers: dict[str, str] = {}  # the first file's spelling of each column stands for all
    for name in logs:
        log = read_file(folder / name, wanted)
        if not parts:
            _require_actions(log, wanted)
        size += log.cells.nbytes
        limits.check_bytes(size, folder)
        columns = [headers.setdefault(spelling(column), column) for column in log.names]
        if len(headers) - len(columns) > _MOST_FOREIGN_COLUMNS:
            raise InputError(
                f"{folder}: its files have over {_MOST_FOREIGN_COLUMNS:,} columns that "
                f"{quoted(name)} lacks. For nested JSON, set dataset.records=KEY."
            )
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
    log = RawLog(str(folder), cells, rows, parts[0].unit, files, tuple(notes), parts[0].declared)
    return _with_path_columns(log, files.codes, logs, wanted)


def _is_events(path: Path, wanted: Wanted) -> bool:
    """The table of labels may lie among the logs."""
    labels = wanted.config.labels
    return path.is_file() and not (labels and path.resolve() == Path(labels).expanduser().resolve())


def _require_actions(first: RawLog, wanted: Wanted) -> None:
    """Before all the other files are read."""
    names = [*first.names, *fields_of(wanted.config.path_pattern)]
    header = Header(first.source, names, wanted, ("file", "folder"), first.declared)
    if find_probabilities(header) is None:
        header.require("action")


def _with_path_columns(log: RawLog, files: np.ndarray, paths: list[str], wanted: Wanted) -> RawLog:
    if not (pattern := wanted.config.path_pattern):
        return log
    try:
        columns = columns_in(list(map(without_suffix, paths)), pattern, log.source)
        if both := [name for name in columns if spelling(str(name)) in map(spelling, log.names)]:
            raise InputError(
                f"{log.source} has a column {both[0]!r}, and so has dataset.path_pattern."
            )
    except InputError:
        if pattern != wanted.saved.path_pattern:
            raise
        # A new recording's name seldom holds its label.
        return log.noting(
            f"The model's path pattern, {quoted(pattern)}, does not apply to this log."
        )
    for name, cells in columns.items():
        log = log.with_column(str(name), pa.array(cells, pa.string()).take(files))
    return log


def _is_log(path: Path) -> bool:
    return _reader_of(path) is not None and path.stem.lower() not in ("readme", "license")
