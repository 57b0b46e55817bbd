"""Python values, as JSON, XML and DataFrames give them, to cells."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from intentinf.data.logs.table import Table, batches, stack
from intentinf.data.logs.unpacking import reading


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


def table_from_records(
    records: Iterable[tuple[int, Mapping[str, Any]]], source: object, unit: str
) -> Table:
    """From numbered records, which need not all have the same keys."""
    parts, numbers = [pa.table({})], []
    with reading(source, "records of one kind", pa.ArrowException, UnicodeError):
        for batch in batches(records):
            keys = dict.fromkeys(key for _, record in batch for key in record)
            columns = {key: cells_of([record.get(key) for _, record in batch]) for key in keys}
            parts.append(pa.table(columns))
            numbers += [number for number, _ in batch]
        cells = stack(parts)
    table = Table.of(source, cells.column_names, cells.columns, unit=unit)
    return replace(table, rows=np.array(numbers, dtype=np.int64))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)
