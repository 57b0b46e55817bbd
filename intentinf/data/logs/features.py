"""The columns that the user names as features, as numbers or as categories."""

from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from intentinf.data import limits
from intentinf.data.labels import caseless, listed, matching, quoted
from intentinf.data.logs.categories import categorical, renamed, sorted_by, where
from intentinf.data.logs.columns import Header, is_time
from intentinf.data.logs.raw import RawLog
from intentinf.data.logs.times import OrderKeys, read_numbers
from intentinf.data.schema import CATEGORICAL, NUMERIC
from intentinf.errors import InputError

_NUMBER = r"^[-+−]?[.,]?\d[\d.,'’ \x{a0}\x{202f}]*([eE][-+]?\d+)?$"
_DAY = r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = rf"(?i)^({_DAY}|(\d\d?[ -]{_MONTH}|{_MONTH} \d\d?),?[ -]\d{{4}})($|[ T,])"
_MOSTLY = 0.9
_MANY_NUMBERS, _FEW_WORDS = 10, 3  # distinct ones, as where `missing` stands among measurements
_FORBIDDEN = {
    "intention": "is the answer itself",
    "sequence": "names the sequence",
    "split": "names the split",
    "time": "holds the times, of which only the gaps are used",
}
_FIX = "leave it out of dataset.feature_columns"

Feature: TypeAlias = np.ndarray | pd.Categorical


def read_features(log: RawLog, header: Header) -> dict[str, Feature]:
    """Those that the config names, else the model's. A model's keep their names and kinds."""
    saved, named = header.wanted.saved.features, header.wanted.features
    models = {column: name for name in saved if (column := header.column(name)) in log.names}
    columns = list(models) if named is None else _named(log, header, named)
    if absent := [name for name in saved if name not in models.values()]:
        header.notes.append(f"The model goes without {listed(absent)}, which this log lacks.")
    limits.check_cells(len(log), len(columns), log.source)
    names = {column: models.get(column, column) for column in columns}
    return {name: _read(log, column, saved.get(name)) for column, name in names.items()}


def kind_of(feature: Feature) -> str:
    return CATEGORICAL if isinstance(feature, pd.Categorical) else NUMERIC


def read_numeric(log: RawLog, column: str, fix: str, *, is_settled: bool = False) -> np.ndarray:
    """NaN where a cell is empty, or says that it has no number.

    `is_settled` says that the column has been read before, so a point is a decimal point.
    """
    cells = log.cells[column]
    if pa.types.is_duration(cells.type):
        numbers = cells.to_numpy() / np.timedelta64(1, "s")
    elif _is_numeric(cells.type) or pa.types.is_boolean(cells.type):
        numbers = cells.cast(pa.float64(), safe=False).to_numpy()
    else:
        text, filled = _filled(log, column)
        numbers = np.full(len(log), np.nan)
        if filled.any() and (keys := read_numbers(text.filter(filled))):
            if not ((is_settled and keys.as_written) or keys.agree(keys.keys)):
                raise InputError(f"{log.source}: {quoted(column)} {keys.doubt}.")
            numbers[filled] = keys.keys[0]
        elif filled.any():
            others = filled & ~pc.match_substring_regex(text, _NUMBER).to_numpy()
            cause = f"in {quoted(column)} is not a number; {fix}."
            log.refuse(others, lambda row: f"{quoted(text[row].as_py())} {cause}")
            raise InputError(f"{log.source}: {quoted(column)} mixes ways to write numbers; {fix}.")
    return np.where(np.abs(numbers) <= np.finfo(np.float32).max, numbers, np.nan).astype(np.float32)


def _named(log: RawLog, header: Header, named: list[str]) -> list[str]:
    columns: list[str] = []
    for name in named:
        if (column := header.column(name)) in log.names:
            columns.append(str(column))
            continue
        found, is_models = (
            matching(own, name) for own in (log.names, header.wanted.saved.features)
        )
        if not (found or is_models):
            raise InputError(
                f"{log.source} has no column {quoted(name)}; "
                f"dataset.feature_columns may name {listed(log.names)}."
            )
        columns += found
    for role, reason in _FORBIDDEN.items():
        if len(played := header.roles.get(role, ())) == 1 and played[0] in columns:
            raise InputError(f"{log.source}: {quoted(played[0])} {reason}; {_FIX}.")
    return list(dict.fromkeys(columns))


def _read(log: RawLog, column: str, kind: str | None) -> Feature:
    if (kind or _kind(log, column)) == NUMERIC:
        numbers = read_numeric(
            log, column, "empty the cell, or write categories as text", is_settled=bool(kind)
        )
        filled = numbers[np.isfinite(numbers)]
        if kind is None and len(filled) and is_time(column) and OrderKeys.of(filled).dated:
            raise _dates(log, column)
        return numbers
    categories = renamed(categorical(log.text(column)), caseless)
    categories[~where(categories, bool)] = np.nan
    return sorted_by(categories, str)


def _kind(log: RawLog, column: str) -> str:
    if _is_numeric(log.cells[column].type):
        return NUMERIC
    text, filled = _filled(log, column)
    sample = text.filter(filled)[:: max(1, int(filled.sum()) // 10_000)]

    def mostly(pattern: str) -> bool:
        return pc.match_substring_regex(sample, pattern).to_numpy().sum() > _MOSTLY * len(sample)

    if mostly(_DATE):
        raise _dates(log, column)
    distinct = sample.unique()
    n_numbers = pc.match_substring_regex(distinct, _NUMBER).true_count
    has_stray_words = n_numbers >= _MANY_NUMBERS and len(distinct) - n_numbers <= _FEW_WORDS
    return NUMERIC if has_stray_words or mostly(_NUMBER) else CATEGORICAL


def _dates(log: RawLog, column: str) -> InputError:
    return InputError(
        f"{log.source}: {quoted(column)} holds dates, from which a model would learn when the "
        f"data was recorded; {_FIX}, or make a column such as the hour from it."
    )


def _filled(log: RawLog, column: str) -> tuple[pa.ChunkedArray, np.ndarray]:
    text = pc.utf8_trim_whitespace(log.text(column))
    return text, log.filled([column])


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_duration(kind)
