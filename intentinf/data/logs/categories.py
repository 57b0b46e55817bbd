"""Columns of text as categoricals, so that Python works per value and not per row."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_DIGITS = re.compile(r"[0-9]+")


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column of single values as text. A missing value is '', and 7.0 is '7'."""
    if pa.types.is_floating(cells.type):
        cells = cells.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
        integers = pc.if_else(whole, cells, None).cast(pa.int64()).cast(pa.string())
        cells = pc.coalesce(integers, pc.if_else(pc.is_nan(cells), None, cells).cast(pa.string()))
    return cells.cast(pa.string()).fill_null("")


def categorical(cells: pa.ChunkedArray) -> pd.Categorical:
    return as_text(cells).dictionary_encode().combine_chunks().to_pandas().array


def from_texts(codes: np.ndarray, texts: Iterable[str]) -> pd.Categorical:
    """Row r holds `texts[codes[r]]`. Equal texts become one category."""
    return categorical(pa.chunked_array([list(texts)], pa.string())).take(codes)


def values(column: pd.Categorical) -> list[str]:
    return column.categories.tolist()


def combinations(parts: Sequence[pd.Categorical], separator: str) -> tuple[np.ndarray, list[str]]:
    """Each row's combination, and those as text. Two may come out as the same text."""
    codes = parts[0].codes.astype(np.int64)
    rows: list[tuple[str, ...]] = [(value,) for value in values(parts[0])]
    for part in parts[1:]:
        texts, width = values(part), len(part.categories)
        codes, pairs = pd.factorize(codes * width + part.codes)
        rows = [(*rows[pair // width], texts[pair % width]) for pair in pairs.tolist()]
    return codes, [separator.join(filter(None, row)) for row in rows]


def where(column: pd.Categorical, test: Callable[[str], object]) -> np.ndarray:
    """Which rows pass the test."""
    return np.array([bool(test(value)) for value in values(column)], dtype=bool)[column.codes]


def renamed(column: pd.Categorical, rename: Callable[[str], str]) -> pd.Categorical:
    return from_texts(column.codes, map(rename, values(column)))


def respelt(column: pd.Categorical, key: Callable[[str], str]) -> pd.Categorical:
    """Values with the same key take the commonest of their spellings."""
    spellings = sorted(zip(column.value_counts().tolist(), values(column), strict=True))
    commonest = {key(value): value for _, value in spellings}
    return renamed(column, lambda value: commonest[key(value)])


def sorted_by(column: pd.Categorical, key: Callable[[str], str]) -> pd.Categorical:
    """With the values that occur in order, so that codes do not depend on the row order."""
    used = column.categories[column.value_counts().to_numpy() > 0].tolist()
    return column.set_categories(sorted(used, key=lambda value: (key(value), value)))


def natural(text: str) -> str:
    """A sort key that puts s9 before s10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), text)
