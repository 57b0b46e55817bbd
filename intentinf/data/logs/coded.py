"""A column of text as its distinct values, so that Python works per value and not per row."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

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


@dataclass(frozen=True, eq=False)
class Coded:
    """Row r holds `values[codes[r]]`."""

    codes: np.ndarray
    values: list[str]

    @classmethod
    def of(cls, cells: pa.ChunkedArray) -> Self:
        encoded = as_text(cells).dictionary_encode().combine_chunks()
        return cls(encoded.indices.to_numpy(), encoded.dictionary.to_pylist())

    @classmethod
    def joined(cls, parts: Sequence[Self], separator: str) -> Self:
        """A value for each combination. Two combinations may come out as the same text."""
        if len(parts) == 1:
            return parts[0]
        codes = parts[0].codes
        rows: list[tuple[str, ...]] = [(value,) for value in parts[0].values]
        for part in parts[1:]:
            width = len(part.values)
            codes, pairs = pd.factorize(codes.astype(np.int64) * width + part.codes)
            rows = [(*rows[pair // width], part.values[pair % width]) for pair in pairs.tolist()]
        return cls(codes, [separator.join(filter(None, row)) for row in rows])

    def __getitem__(self, row: int) -> str:
        return self.values[self.codes[row]]

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.codes[rows], self.values)

    def to_numpy(self) -> np.ndarray:
        return np.array(self.values, dtype=object)[self.codes]

    def where(self, test: Callable[[str], object]) -> np.ndarray:
        """Which rows pass the test."""
        return np.array([bool(test(value)) for value in self.values], dtype=bool)[self.codes]

    def map(self, rename: Callable[[str], str]) -> Self:
        index: dict[str, int] = {}
        codes = [index.setdefault(rename(value), len(index)) for value in self.values]
        return type(self)(np.array(codes, dtype=np.int32)[self.codes], list(index))

    def respelt(self, key: Callable[[str], str]) -> Self:
        """Values with the same key take the commonest of their spellings."""
        counts = np.bincount(self.codes, minlength=len(self.values)).tolist()
        spellings = sorted(zip(counts, self.values, strict=True))
        commonest = {key(value): value for _, value in spellings}
        return self.map(lambda value: commonest[key(value)])

    def sorted(self, key: Callable[[str], str] = str) -> Self:
        """With the values that occur in order, so that codes do not depend on the row order."""
        used = np.flatnonzero(np.bincount(self.codes, minlength=len(self.values))).tolist()
        used.sort(key=lambda code: (key(self.values[code]), self.values[code]))
        ranks = np.zeros(len(self.values), dtype=np.int32)
        ranks[used] = np.arange(len(used))
        return type(self)(ranks[self.codes], [self.values[code] for code in used])


def natural(text: str) -> str:
    """A sort key that puts s9 before s10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), text)
