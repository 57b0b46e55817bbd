"""Rows of text, as a sheet or a CSV file has them: a header somewhere near the top, then data."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from intentinf.data.labels import counted, is_number, listed
from intentinf.data.logs.columns import NO_HEADER, Wanted, is_known, spelling
from intentinf.data.logs.raw import RawLog
from intentinf.errors import InputError

HEADER_SEARCH_ROWS = 50


class HeaderRow(NamedTuple):
    n_known: int  # column names; 0 if they could be chance
    width: int
    position: int
    names: list[str]
    is_given: bool = False  # by the config; the row at `position` is then the last comment

    @property
    def fit(self) -> tuple[int, int]:
        return self.n_known, self.width


def find_header(rows: Iterable[list[str]], wanted: Wanted) -> HeaderRow:
    """The first row with the most known column names, or else the first of the widest."""
    if names := wanted.config.columns:
        return _given_header(rows, list(map(str, names)))
    candidates = [
        HeaderRow(_count_names(row, wanted), _width(row), position, row)
        for position, row in enumerate(rows)
    ]
    return max(candidates, key=lambda header: header.fit, default=HeaderRow(0, 0, 0, []))


def is_comment(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _given_header(rows: Iterable[list[str]], names: list[str]) -> HeaderRow:
    """It fits if the first row of data is as wide. A file with those very names has a header."""
    filled = ((position, row) for position, row in enumerate(rows) if not is_comment("".join(row)))
    position, first = next(filled, (0, []))
    if set(map(spelling, names)) <= set(map(spelling, first)):
        return HeaderRow(2 * len(names), len(first), position, first)
    fits = _width(first) <= len(names) <= len(first)
    return HeaderRow(len(names) * fits, 0, position - 1, names, True)


def _count_names(row: list[str], wanted: Wanted) -> int:
    """Words such as `order` and `key` are also actions, so it takes more to make a header."""
    n_known = wanted.count_known(row)
    is_plain = any(wanted.asks_for(cell) or spelling(cell) == "action" for cell in row)
    names_action = any(is_known(cell, "action") for cell in row)
    return n_known if is_plain or (names_action and n_known > 1) else 0


def _width(row: list[str]) -> int:
    return max((place for place, cell in enumerate(row, 1) if cell.strip()), default=0)


def log_below(header: HeaderRow, columns: Sequence[pa.ChunkedArray], source: object) -> RawLog:
    log = RawLog.of(source, header.names, columns, first_row=header.position + 2)
    if header.is_given:
        return log
    if not any(map(is_known, header.names)) and _looks_like_data(header.names, columns):
        raise InputError(
            f"{source} has no header: row {header.position + 1}, {listed(header.names)}, is like "
            f"the rows below it; {NO_HEADER}."
        )
    if header.position:
        return log.noting(f"Skipped {counted(header.position, 'row')} above the header.")
    return log


def _looks_like_data(row: Sequence[str], columns: Sequence[pa.ChunkedArray]) -> bool:
    numbers = [cell.strip() for cell in row if is_number(cell.strip())]
    if numbers != [str(place) for place in range(len(numbers))]:  # as pandas names columns
        return True
    recurs = np.array(
        [pc.equal(cells, cell).to_numpy() for cell, cells in zip(row, columns, strict=True) if cell]
    )
    # Several names that come again all together head a file that was pasted below.
    pasted = recurs.all(axis=0) & (len(recurs) > 1)
    return bool((recurs.any(axis=0) & ~pasted).any())
