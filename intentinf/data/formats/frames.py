"""DataFrames, and the Python values that they, JSON, XML and workbooks hold."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from intentinf.data.formats.opening import reading
from intentinf.data.logs.raw import RawLog, stack
from intentinf.errors import InputError

_BATCH_RECORDS = 20_000


def log_from_frame(frame: Any) -> RawLog:
    """From pandas, or from any table that gives an Arrow stream, as those of polars do."""
    if not isinstance(frame, pd.DataFrame):
        return _log_from_arrow(frame)
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("index timestamp")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    columns = [_cells(column) for _, column in frame.items()]
    names = list(map(str, frame.columns))
    return RawLog.of("the DataFrame", names, columns, first_row=0, unit="position").tidied()


def _log_from_arrow(given: Any) -> RawLog:
    try:
        table = pa.RecordBatchReader.from_stream(given).read_all().flatten()
    except (TypeError, pa.ArrowException) as error:
        raise InputError(
            f"Give the log as a path or as a table of events, not as {type(given).__name__}."
        ) from error
    columns = list(map(plain, table.columns))
    return RawLog.of(
        "the table", table.column_names, columns, first_row=0, unit="position"
    ).tidied()


def plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow has several types for text and for categories; the reader knows one."""
    if pa.types.is_dictionary(cells.type):
        if pa.types.is_string_view(cells.type.value_type):  # which Arrow cannot look up
            cells = cells.cast(pa.dictionary(cells.type.index_type, pa.string()))
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_large_list(cells.type) and pa.types.is_string_view(cells.type.value_type):
        return cells.cast(pa.list_(pa.string()))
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


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return json.dumps(value, default=str, skipkeys=True, ensure_ascii=False)
    if pd.isna(value) is True:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def cells_of(values: list[Any]) -> pa.Array:
    """Text, or lists of text if any of the values is a list."""
    if not any(map(_is_list, values)):
        return pa.array([None if value is None else cell_text(value) for value in values])
    lists = [value if _is_list(value) else [value] * bool(cell_text(value)) for value in values]
    return pa.array([list(map(cell_text, items)) for items in lists], pa.list_(pa.string()))


def log_from_records(
    records: Iterable[tuple[int, dict[str, Any]]],
    source: object,
    unit: str,
    as_frame: Callable[[list[dict[str, Any]]], pd.DataFrame] = pd.DataFrame,
) -> RawLog:
    """From numbered records. `as_frame` may give one several rows, under the same index."""
    parts, numbers, remaining = [pa.table({})], [], iter(records)
    with reading(source, "records of one kind", pa.ArrowException, UnicodeError, RecursionError):
        # Python objects are large, so only a batch of them lives at a time.
        while batch := list(islice(remaining, _BATCH_RECORDS)):
            frame = as_frame([record for _, record in batch])
            if not frame.empty:
                parts.append(pa.table({key: _cells(column) for key, column in frame.items()}))
                numbers += [batch[index][0] for index in frame.index]
        cells = stack(parts)
    log = RawLog.of(source, cells.column_names, cells.columns, unit=unit)
    return replace(log, rows=np.array(numbers, dtype=np.int64))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)
