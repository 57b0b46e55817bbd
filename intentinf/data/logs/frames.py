"""DataFrames."""

import pandas as pd
import pyarrow as pa

from intentinf.data.logs.records import cells_of
from intentinf.data.logs.table import Table
from intentinf.errors import InputError


def table_from_frame(frame: pd.DataFrame) -> Table:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame of events, not {type(frame).__name__}.")
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("index timestamp")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    columns = [_cells(column) for _, column in frame.items()]
    names = list(map(str, frame.columns))
    return Table.of("the DataFrame", names, columns, first_row=0, unit="position").tidied()


def plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow has several types for text and for categories; the reader knows one."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_large_string(cells.type) or pa.types.is_string_view(cells.type):
        return cells.cast(pa.string())
    return cells


def _cells(column: pd.Series) -> pa.ChunkedArray:
    if column.dtype != object or pd.api.types.infer_dtype(column) == "string":
        try:
            cells = pa.table({"cells": column})["cells"]
        except pa.ArrowException:
            pass  # such as categories of mixed types, which are read one by one below
        else:
            if not isinstance(cells.type, pa.BaseExtensionType):
                return plain(cells)
    return pa.chunked_array([cells_of(column.tolist())])
