"""CSV and its relatives."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from intentinf.data.logs.columns import Wanted
from intentinf.data.logs.grid import (
    HEADER_SEARCH_ROWS,
    HeaderRow,
    columns_of,
    find_header,
    table_below,
)
from intentinf.data.logs.table import Table
from intentinf.data.logs.unpacking import read_text
from intentinf.data.wording import counted, quoted
from intentinf.errors import InputError

# A header of one column fits them all; the first, a tab, then leaves commas in its cells alone.
_SEPARATORS = "\t,;|"


def read(path: Path, wanted: Wanted) -> Table:
    data = read_text(path, wanted.config.encoding).encode()
    # A line at a time, so that a stray quote in a title cannot swallow the header.
    top = list(islice(_lines(data), HEADER_SEARCH_ROWS))
    headers = {
        separator: find_header((_cells(line, separator) for line in top), wanted)
        for separator in _SEPARATORS
    }
    separator, header = max(headers.items(), key=lambda item: item[1].fit)
    start = len("".join(top[: header.position + 1]).encode())
    columns = _read_regular(data, start, separator, len(header.names))
    if columns is None:
        rows = _checked_rows(data[start:], separator, header, wanted, path)
        columns = columns_of(rows, len(header.names))
    table = table_below(header, columns, path)
    if len(table) and not data.endswith((b"\n", b"\r")):
        _check_last_cell(table)
    return table


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _cells(line: str, separator: str) -> list[str]:
    start = line[: csv.field_size_limit()].rstrip("\r\n")
    return next(csv.reader([start], delimiter=separator, skipinitialspace=True))


def _read_regular(data: bytes, start: int, separator: str, width: int) -> list | None:
    """Fast, for a file with one full row on each line. None for any other."""
    if data.count(b'"', start) % 2 or f'{separator} "'.encode() in data:
        return None
    names = [str(position) for position in range(width)]
    try:
        cells = pyarrow.csv.read_csv(
            pa.py_buffer(data).slice(start),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    n_lines = data.count(b"\n", start) + (not data.endswith(b"\n"))
    return cells.columns if len(cells) == n_lines else None


def _checked_rows(
    body: bytes, separator: str, header: HeaderRow, wanted: Wanted, path: Path
) -> Iterator[list[str]]:
    """Rows as wide as the header, or the reason why there are none."""
    width = len(header.names)
    # A row may stop early if it leaves out only columns that we do not use.
    least = min(n for n in range(width + 1) if not wanted.count_known(header.names[n:]))
    lines = _lines(body)
    number = header.position + 2
    quote_fix = 'a " that is part of a value must be written as "" inside a quoted cell'
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            filled = any(cell.strip() for cell in row)
            if (filled and len(row) < least) or any(cell.strip() for cell in row[width:]):
                cause = (
                    "complete or remove the row: is the file cut off?"
                    if len(row) < width
                    else "quote such values."
                )
                raise InputError(
                    f"{path}, row {number}: {counted(len(row), 'cell')} between {separator!r}, "
                    f"but the header has {width}; {cause}"
                )
            if any(_holds_a_row(cell, separator, width) for cell in row if "\n" in cell):
                raise InputError(f"{path}, row {number}: a quote swallows rows; {quote_fix}.")
            yield (row + [""] * width)[:width]
            number += 1
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number}: a quoted cell does not end properly ({error}); "
            f"the file is cut off, or {quote_fix}."
        ) from error


def _check_last_cell(table: Table) -> None:
    """A file cut off within its last cell ends in the start of a value that is common above."""
    above, last = table.cells.columns[-1][:-1], table.cells.columns[-1][-1].as_py()
    if not any(map(str.isalpha, last)) or pc.any(pc.equal(above, last)).as_py():
        return
    longer = above.filter(pc.starts_with(above, last))
    if len(longer) > len(longer.unique()):
        raise InputError(
            f"{table.where(-1)}: the file ends in {quoted(last)}, and other rows have "
            f"{quoted(longer[0].as_py())}; is it cut off? If not, end it with a line break."
        )


def _holds_a_row(cell: str, separator: str, width: int) -> bool:
    """Whether the cell's first and last lines add up to a row, and any between are rows."""
    first, *between, last = (line.count(separator) + 1 for line in cell.split("\n"))
    return first + last == width + 1 and all(count == width for count in between)
