"""What every format is read into: cells, and where each row stood."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from intentinf.data.labels import NO_NUMBER, clean, counted, quoted
from intentinf.data.logs.categories import (
    as_text,
    categorical,
    renamed,
)
from intentinf.data.schema import Roles
from intentinf.errors import InputError


@dataclass(frozen=True, eq=False)
class RawLog:
    source: str
    cells: pa.Table
    rows: np.ndarray  # each row's number in its file
    unit: str = "row"
    files: pd.Categorical | None = None  # each row's file, relative to a folder that is the source
    notes: tuple[str, ...] = ()
    declared: Roles = field(default_factory=dict)  # the roles that the file itself gives columns

    @classmethod
    def of(
        cls,
        source: object,
        names: Sequence[str],
        columns: Sequence[Any],
        first_row: int = 1,
        unit: str = "row",
    ) -> Self:
        cells = pa.table(list(columns), names=_distinct(names))
        return cls(str(source), cells, np.arange(len(cells)) + first_row, unit)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        return self.cells.column_names

    def where(self, index: int) -> str:
        path = self.source if self.files is None else f"{self.source}/{self.files[index]}"
        return f"{path}, {self.unit} {self.rows[index]}"

    def refuse(self, wrong: np.ndarray, cause: Callable[[int], str]) -> None:
        """Raise for the first of the wrong rows, if there is one."""
        if wrong.any():
            first, others = int(wrong.argmax()), int(wrong.sum()) - 1
            more = f" (and {others:,} more)" if others else ""
            raise InputError(f"{self.where(first)}{more}: {cause(first)}")

    def text(self, name: str) -> pa.ChunkedArray:
        try:
            return as_text(self.cells[name])
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"{self.source}: column {quoted(name)} holds {self.cells[name].type}, "
                "where single values are needed; choose another column."
            ) from error

    def filled(self, names: Sequence[str]) -> np.ndarray:
        """Which rows have a value in each of these columns, and not `NA` or the like."""
        trimmed = (pc.utf8_trim_whitespace(self.text(name)) for name in names)
        return ~np.any([pc.match_substring_regex(cells, NO_NUMBER) for cells in trimmed], axis=0)

    def is_flat(self, name: str) -> bool:
        """Whether the column holds single values, and not lists, images or the like."""
        kind = self.cells.schema.field(name).type
        return not (pa.types.is_nested(kind) or pa.types.is_binary(kind))

    def labels(self, name: str) -> pd.Categorical:
        return renamed(categorical(self.text(name)), clean)

    def take(self, indices: np.ndarray) -> Self:
        """The rows at these indices, or under this mask."""
        pick = self.cells.filter if indices.dtype == bool else self.cells.take
        files = None if self.files is None else self.files[indices]
        return replace(self, cells=pick(indices), rows=self.rows[indices], files=files)

    def with_column(self, name: str, cells: Any) -> Self:
        others = self.cells.drop_columns([name] if name in self.names else [])
        return replace(self, cells=others.append_column(name, cells))

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def tidied(self) -> Self:
        """Without empty rows, and without the headers of files that were pasted below."""
        headers = self._rows_equal_to(self.names)
        layout = self._rows_equal_to([""] * len(self.names)) | headers
        log = self.take(~layout) if layout.any() else self
        if headers.any():
            return log.noting(f"Skipped {counted(headers.sum(), 'repeated header')}.")
        return log

    def _rows_equal_to(self, values: Sequence[str]) -> np.ndarray:
        equal = np.ones(len(self), dtype=bool)
        for cells, value in zip(self.cells.columns, values, strict=True):
            if not equal.any():
                break
            if pa.types.is_string(cells.type):
                trimmed = pc.utf8_trim(cells.fill_null(""), " \t\xa0\ufeff")
                equal &= pc.equal(trimmed, value).to_numpy()
            else:
                equal &= cells.is_null(nan_is_null=True).to_numpy() & (value == "")
        return equal


def stack(parts: Sequence[pa.Table]) -> pa.Table:
    """One log below another. A column whose type differs between them becomes text."""
    types: dict[str, set[pa.DataType]] = {}
    for column in (column for part in parts for column in part.schema):
        types.setdefault(column.name, set()).add(column.type)
    mixed = {name for name, seen in types.items() if len(seen - {pa.null()}) > 1}
    aligned = [
        {name: as_text(part[name]) if name in mixed else part[name] for name in part.column_names}
        for part in parts
    ]
    return pa.concat_tables(map(pa.table, aligned), promote_options="default")


def _distinct(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    distinct = []
    for position, name in enumerate(names, 1):
        name = clean(name) or f"column {position}"
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name}.{seen[name] - 1}")
    return distinct
