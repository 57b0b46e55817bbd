"""Parquet."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from intentinf.data import limits
from intentinf.data.formats.frames import plain
from intentinf.data.formats.opening import read_bytes, reading
from intentinf.data.logs.columns import Wanted
from intentinf.data.logs.raw import RawLog


def read(path: Path, wanted: Wanted) -> RawLog:
    with reading(path, "Parquet", pa.ArrowException):
        file = pyarrow.parquet.ParquetFile(pa.py_buffer(read_bytes(path)))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limits.check_events(file.metadata.num_rows, path)
        limits.check_bytes(sum(group.total_byte_size for group in groups), path)
        cells = file.read().flatten()
    # pandas stores the row numbers of a filtered frame under such a name.
    names = [name for name in cells.column_names if not name.startswith("__index_level_")]
    return RawLog.of(path, names, [plain(cells[name]) for name in names])
