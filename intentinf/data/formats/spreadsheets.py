"""Excel workbooks."""

import io
import zipfile
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from intentinf.data import limits
from intentinf.data.formats.frames import cell_text
from intentinf.data.formats.grid import HEADER_SEARCH_ROWS, find_header, log_below
from intentinf.data.formats.opening import read_bytes, reading
from intentinf.data.labels import listed, quoted
from intentinf.data.logs.columns import Wanted
from intentinf.data.logs.raw import RawLog
from intentinf.errors import InputError


def read(path: Path, wanted: Wanted) -> RawLog:
    raw, config = read_bytes(path), wanted.config
    with reading(path, "a workbook", CalamineError, zipfile.BadZipFile):
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            limits.check_bytes(sum(member.file_size for member in archive.infolist()), path)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        names = workbook.sheet_names
        if config.sheet is not None and config.sheet not in names:
            raise InputError(
                f"{path} has no sheet {quoted(config.sheet)}; "
                f"set dataset.sheet to one of {listed(names)}."
            )
        loaded = names if config.sheet is None else [config.sheet]
        sheets = {
            name: _rows(workbook.get_sheet_by_name(name, load_merged_cells=True)) for name in loaded
        }
    headers = {name: find_header(sheets[name][:HEADER_SEARCH_ROWS], wanted) for name in sheets}
    chosen = max(headers, key=lambda name: headers[name].fit)
    header = headers[chosen]
    logs = [name for name in headers if headers[name].n_known >= max(header.n_known - 1, 2)]
    if len(logs) > 1:
        raise InputError(
            f"{path}: the sheets {listed(logs)} could each be the log; "
            "choose with dataset.sheet=NAME, or put them on one sheet."
        )
    if header.is_given and not header.n_known:
        raise InputError(
            f"{path} has not as many columns as dataset.columns, {listed(header.names)}."
        )
    below = sheets[chosen][header.position + 1 :]
    columns = [pa.chunked_array([cells], pa.string()) for cells in zip(*below, strict=True)]
    log = log_below(header, columns, path) if below else RawLog.of(path, [], [])
    return log.noting(f"Read the sheet {quoted(chosen)} only.") if len(names) > 1 else log


def _rows(sheet: CalamineSheet) -> list[list[str]]:
    rows = [list(map(cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A merged cell shows its value on all of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows
