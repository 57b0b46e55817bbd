"""Rows of text, as a sheet or a CSV file has them: a header somewhere near the top, then data."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from intentinf.data.config import LogConfig
from intentinf.data.logs.columns import count_known
from intentinf.data.logs.table import Table, batches
from intentinf.data.wording import counted

HEADER_SEARCH_ROWS = 50


class HeaderRow(NamedTuple):
    n_known: int
    n_filled: int
    position: int
    names: list[str]

    @property
    def fit(self) -> tuple[int, int]:
        return self.n_known, self.n_filled


def find_header(rows: Iterable[list[str]], config: LogConfig) -> HeaderRow:
    """The first row with the most known column names, or else with the most cells."""
    candidates = [
        HeaderRow(count_known(row, config), sum(bool(cell.strip()) for cell in row), position, row)
        for position, row in enumerate(rows)
    ]
    return max(candidates, key=lambda header: header.fit, default=HeaderRow(0, 0, 0, []))


def columns_of(rows: Iterable[Sequence[str]], width: int) -> list[pa.ChunkedArray]:
    chunks = [
        [pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)]
        for batch in batches(rows)
    ]
    return [pa.chunked_array([chunk[i] for chunk in chunks], pa.string()) for i in range(width)]


def table_below(header: HeaderRow, columns: Sequence[pa.ChunkedArray], source: object) -> Table:
    table = Table.of(source, header.names, columns, first_row=header.position + 2)
    if header.position:
        return table.noting(f"Skipped {counted(header.position, 'row')} above the header.")
    return table
