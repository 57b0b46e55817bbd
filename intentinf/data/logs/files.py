"""A file in any of the formats, or a folder of them, as one table."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa

from intentinf.data import limits
from intentinf.data.logs.coded import Coded, natural
from intentinf.data.logs.columns import Wanted, spelling
from intentinf.data.logs.table import Table, stack
from intentinf.data.logs.unpacking import reading
from intentinf.data.wording import listed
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
# Hidden files, Excel's lock files, and what Spark and macOS leave behind.
_LITTER = (".", "~$", "_SUCCESS", "__MACOSX")


def existing_path(path: str | None, dataset: str, wanted: str) -> Path:
    if not path:
        raise InputError(f"dataset={dataset} needs dataset.path=PATH: {wanted}.")
    found = Path(path).expanduser()
    if not found.exists():
        raise InputError(f"{found} does not exist; dataset.path must be {wanted}.")
    return found


def is_litter(path: Path | str) -> bool:
    return any(part.startswith(_LITTER) for part in Path(path).parts)


def read_table(wanted: Wanted) -> Table:
    config = wanted.config
    path = existing_path(config.path, config.name, f"a {_FORMATS} file, or a folder of them")
    return _read_folder(path, wanted) if path.is_dir() else _read_file(path, wanted)


def without_suffix(name: str) -> str:
    return str(_unzipped(Path(name)).with_suffix(""))


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _reader_of(path: Path) -> str | None:
    return READERS.get(_unzipped(path).suffix.lower())


def _read_file(path: Path, wanted: Wanted) -> Table:
    reader = _reader_of(path)
    if reader is None:
        raise InputError(f"{path} is in no format that is read; save it as {_FORMATS}.")
    table = import_module(f"{__package__}.{reader}").read(path, wanted).tidied()
    if not len(table):
        raise InputError(f"{path} has no events: it is empty, or holds only a header.")
    return table


def _read_folder(folder: Path, wanted: Wanted) -> Table:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    names = sorted((path.as_posix() for path in found if not is_litter(path)), key=natural)
    logs = [name for name in names if _is_log(Path(name))]
    if not logs:
        raise InputError(f"{folder} holds no {_FORMATS} file; check dataset.path.")
    tables, size = [], 0
    headers: dict[str, str] = {}  # the first file's spelling of each column stands for all
    for name in logs:
        table = _read_file(folder / name, wanted)
        size += table.cells.nbytes
        limits.check_bytes(size, folder)
        columns = [headers.setdefault(spelling(column), column) for column in table.names]
        if len(set(columns)) == len(columns):
            table = replace(table, cells=table.cells.rename_columns(columns))
        tables.append(table)
    with reading(folder, "files of one kind", pa.ArrowException):
        cells = stack([table.cells for table in tables])
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    if others := sorted(set(names) - set(logs)):
        notes.append(f"Left out files that are not logs: {listed(others)}.")
    files = Coded(np.repeat(np.arange(len(logs)), list(map(len, tables))), logs)
    rows = np.concatenate([table.rows for table in tables])
    return Table(str(folder), cells, rows, tables[0].unit, files, tuple(notes), tables[0].declared)


def _is_log(path: Path) -> bool:
    return _reader_of(path) is not None and path.stem.lower() not in ("readme", "license")
