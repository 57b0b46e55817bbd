"""CSV and its relatives."""

import csv
import io
import re
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from intentinf.data.formats.grid import (
    HEADER_SEARCH_ROWS,
    HeaderRow,
    find_header,
    is_comment,
    log_below,
)
from intentinf.data.formats.opening import read_text, reading
from intentinf.data.labels import counted, listed, quoted
from intentinf.data.logs.columns import Wanted, spelling
from intentinf.data.logs.raw import RawLog
from intentinf.errors import InputError

# A header of one column fits them all; the first, a tab, then leaves commas in its cells alone.
_SEPARATORS = "\t,;|"
_QUOTE_FIX = 'a " that is part of a value must be written as "" inside a quoted cell'
_OPEN_QUOTE = f"a quoted cell does not end; the file is cut off, or {_QUOTE_FIX}."


def read(path: Path, wanted: Wanted) -> RawLog:
    data = read_text(path, wanted.config.encoding).encode()
    # A line at a time, so that a stray quote in a title cannot swallow the header.
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    top = list(islice(lines, HEADER_SEARCH_ROWS))
    while (
        wanted.config.columns and is_comment(top[-1] if top else "") and (line := next(lines, ""))
    ):
        top.append(line)
    headers = {
        separator: find_header((_cells(line, separator) for line in top), wanted)
        for separator in _SEPARATORS + " " * bool(wanted.config.columns)
    }
    separator, header = max(headers.items(), key=lambda item: item[1].fit)
    if header.is_given and not header.n_known and not all(map(is_comment, top)):
        raise InputError(
            f"{path}, row {header.position + 2}: dataset.columns names {listed(header.names)}, "
            "but no separator gives that many cells; name them all ([] if there is a header)."
        )
    if header.is_given and header.position >= 0:
        _check_comment(_cells(top[header.position], separator), header, path)
    data, width = data[len("".join(top[: header.position + 1]).encode()) :], len(header.names)
    if not (width and data.strip()):
        return RawLog.of(path, [], [])
    if f'{separator} "'.encode() in data:  # Arrow takes a quote after a space for text.
        data = re.sub(rf'("[^"]*")|(?<=[{separator}]) +(?=")'.encode(), rb"\1", data)

    with reading(path, "CSV", pa.ArrowInvalid):
        cells, uneven = _parse(data, separator, width)
        if uneven:
            # A row may stop early if it leaves out only columns that we do not use.
            least = min(n for n in range(width + 1) if not wanted.count_known(header.names[n:]))
            evened = []
            for row in uneven:
                where = f"{path}, row {header.position + 1 + row.number}"
                evened.append(_evened(row, separator, least, where))
            added, _ = _parse("\n".join([*evened, ""]).encode(), separator, width)
            is_uneven = np.isin(np.arange(len(cells) + len(added)) + 1, [r.number for r in uneven])
            places = np.argsort(np.argsort(is_uneven, kind="stable"))
            cells = pa.concat_tables([cells, added]).take(places)
    log = log_below(header, cells.columns, path)
    if b'"' in data:
        _check_quotes(log, data, separator)
    if not data.endswith((b"\n", b"\r")):
        _check_last_cell(log)
    return log


def _check_comment(cells: list[str], header: HeaderRow, path: Path) -> None:
    """A value such as `#menu` looks like a comment, and so does a header that was commented out."""
    is_header = list(map(spelling, cells)) == list(map(spelling, header.names))
    if len(cells) == len(header.names) and re.match(r"#\w", cells[0]) and not is_header:
        raise InputError(
            f"{path}, row {header.position + 1}: {quoted(cells[0])} may begin a comment or a row; "
            "put a space after a comment's #, or give the file a header."
        )


def _cells(line: str, separator: str) -> list[str]:
    start = line[: csv.field_size_limit()].rstrip("\r\n")
    return next(csv.reader([start], delimiter=separator, skipinitialspace=True))


def _parse(
    data: bytes, separator: str, width: int, threads: bool = True
) -> tuple[pa.Table, list[pyarrow.csv.InvalidRow]]:
    """The rows of this width, and the others."""
    names, uneven = [str(position) for position in range(width)], []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    try:
        cells = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=threads, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=None if threads else set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        if not threads:
            raise
        return _parse(data, separator, width, threads=False)  # Only then does Arrow number rows.
    return cells, uneven


def _evened(row: pyarrow.csv.InvalidRow, separator: str, least: int, where: str) -> str:
    """The row with as many cells as the header, if that loses nothing."""
    missing = row.expected_columns - row.actual_columns
    if missing > 0 and row.text.count('"') % 2 and f'{separator}"' in separator + row.text:
        raise InputError(f"{where}: {_OPEN_QUOTE}")
    if missing > 0 and (row.actual_columns >= least or not row.text.strip(f" \t{separator}")):
        return row.text + separator * missing
    if missing < 0:
        kept, *surplus = row.text.rsplit(separator, -missing)
        if not any(cell.strip(' "') for cell in surplus):
            return kept
    fix = (
        "complete or remove the row: is the file cut off?" if missing > 0 else "quote such values."
    )
    if missing < 0 and separator == "\t" and "\t\t" in row.text:
        fix = "if runs of tabs align the columns, replace each run by one tab."
    raise InputError(
        f"{where}: {counted(row.actual_columns, 'cell')} between {separator!r}, but the header "
        f"has {row.expected_columns}; {fix}"
    )


def _check_quotes(log: RawLog, data: bytes, separator: str) -> None:
    """Arrow lets a stray quote run on to the next one, or to the end of the file."""
    last = log.cells.columns[-1][-1].as_py().replace('"', '""')
    if last and data.endswith(f'"{last}'.encode()):
        raise InputError(f"{log.where(-1)}: {_OPEN_QUOTE}")
    for cells in log.cells.columns:
        rows = np.flatnonzero(pc.match_substring(cells, "\n").to_numpy())
        for row, cell in zip(rows.tolist(), cells.take(rows).to_pylist(), strict=True):
            # Its first and last lines add up to a row, and any between are rows.
            first, *between, end = (line.count(separator) + 1 for line in cell.split("\n"))
            if first + end == len(log.names) + 1 and set(between) <= {len(log.names)}:
                raise InputError(f"{log.where(row)}: a quote swallows rows; {_QUOTE_FIX}.")


def _check_last_cell(log: RawLog) -> None:
    """A file cut off within its last cell ends in the start of a value that is common above."""
    above, last = log.cells.columns[-1][:-1], log.cells.columns[-1][-1].as_py()
    if not any(map(str.isalpha, last)) or pc.any(pc.equal(above, last)).as_py():
        return
    longer = above.filter(pc.starts_with(above, last))
    if len(longer) > len(longer.unique()):
        raise InputError(
            f"{log.where(-1)}: the file ends in {quoted(last)}, and other rows have "
            f"{quoted(longer[0].as_py())}; is it cut off? If not, end it with a line break."
        )
