"""Text that orders events, as numbers. Where it can be read in several ways, each is given."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from intentinf.data.logs.categories import (
    categorical,
    renamed,
    values,
    where,
)

_SAMPLE_ROWS = 100
_NUMBER_STYLES = {
    ".": r"^[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+|\d{1,3}([ '’\x{a0}\x{202f}]\d{3})+)(\.\d+)?$",
    ",": r"^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+|\d{1,3}([ '’\x{a0}\x{202f}]\d{3})+)(,\d+)?"
    r"([eE][-+]?\d+)?$",
}
_COUNTER = r"^(?P<before>[^\d:]*)(?P<number>\d+(?:\.\d+)?)(?P<after>[^\d:]*)$"
_CLOCK = (
    r"(?s)^(?P<head>[^:]*)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d))?(?P<part>[.,]\d+)?)?(?P<tail>.*)$"
)
_FILE_NAME_TIME = r"^(\d{4}-\d\d-\d\d)[_ T](\d\d)[-_.](\d\d)[-_.](\d\d)"
_DAY_AND_MONTH = re.compile(r"(?<![\d./-])(\d\d?)[./-] ?(\d\d?)[./-] ?\d{2,4}")
_SHORT_YEAR = re.compile(r"\d\d-\d\d-\d\d(?!\d)")
_BARE_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Unreadable(ValueError):
    def __init__(self, row: int, cause: str = "is neither a number nor a date") -> None:
        super().__init__(cause)
        self.row = row


@dataclass(frozen=True)
class OrderKeys:
    keys: list[np.ndarray]
    doubt: str = ""  # what to tell the user if the keys disagree on an order
    time_of_day: bool = False  # the first key is seconds since midnight
    dated: bool = False  # every value is a full date and time
    plain_numbers: bool = False  # so no clock face that may wrap round, and no bare date
    as_written: bool = False  # the first key reads a point as any program would

    @classmethod
    def of(cls, *keys: np.ndarray, doubt: str = "") -> Self:
        """From numbers, or from NumPy's dates."""
        is_date = keys[0].dtype.kind == "M"
        return cls(list(keys), doubt, dated=_is_dated(keys[0]), plain_numbers=not is_date)

    def agree(self, readings: list[np.ndarray]) -> bool:
        """Whether what was made of each key is the same, so that the first can be trusted."""
        first, *others = readings
        # A point before the last three digits of every number is hardly a thousands mark.
        factors = (1, 1000) if self.as_written else (1,)
        return all(
            any(np.allclose(other, factor * first, equal_nan=True) for factor in factors)
            for other in others
        )


def read_order(text: pa.ChunkedArray, day_first: bool | None) -> OrderKeys:
    if (exact := _cast(text, pa.int64())) is not None:
        return OrderKeys.of(exact)
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        if (exact := _cast(text, kind)) is not None:
            return OrderKeys.of(exact)
    return read_numbers(text) or _counters(text) or _dates(text, day_first)


def _is_dated(key: np.ndarray) -> bool:
    """Whether these are full dates and times, be it as a count of seconds or less since 1970."""
    if key.dtype.kind != "M":
        return key.dtype.kind in "iuf" and 1e9 <= key.min() <= key.max() < 2.0 * key.min()
    since_midnight = key - key.astype("datetime64[D]")
    hours = since_midnight.astype("timedelta64[h]").astype(int)
    lacks_am_or_pm = (hours.min(), hours.max()) == (1, 12)
    return bool(since_midnight.any()) and not lacks_am_or_pm


def _cast(text: pa.ChunkedArray, kind: pa.DataType) -> np.ndarray | None:
    try:
        text[:_SAMPLE_ROWS].cast(kind)  # Arrow is slow to fail on a long column
        return text.cast(kind).to_numpy()
    except pa.ArrowInvalid:
        return None


def _all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    parts = (text[:_SAMPLE_ROWS], text)
    return all(pc.all(pc.match_substring_regex(part, pattern)).as_py() for part in parts)


def read_numbers(text: pa.ChunkedArray) -> OrderKeys | None:
    text = pc.replace_substring(text, "−", "-")
    as_written = _cast(text, pa.float64())
    if as_written is not None and not np.isfinite(as_written).all():
        raise Unreadable(int(np.isfinite(as_written).argmin()))
    keys = [as_written]
    for point in "," if as_written is not None else ".,":
        if _all_match(text, _NUMBER_STYLES[point]):
            digits = pc.replace_substring_regex(text, rf"[^-\deE{point}]", "")
            keys.append(_cast(pc.replace_substring(digits, ",", "."), pa.float64()))
    doubt = (
        "could have a decimal mark or a thousands mark; write it without thousands marks, "
        "and not with three decimals"
    )
    found = [key for key in keys if key is not None]
    if not found:
        return None
    return replace(OrderKeys.of(*found, doubt=doubt), as_written=as_written is not None)


def _counters(text: pa.ChunkedArray) -> OrderKeys | None:
    """Such as `step 10` or `1.5 s`, with the same words in every row."""
    if not _all_match(text, _COUNTER):
        return None
    before, number, after = pc.extract_regex(text, _COUNTER).flatten()
    if any(len(pc.utf8_lower(words).unique()) > 1 for words in (before, after)):
        return None
    return OrderKeys.of(number.cast(pa.float64()).to_numpy())


def _dates(text: pa.ChunkedArray, day_first: bool | None) -> OrderKeys:
    """Hours are few, so dateutil reads each once; Arrow adds the minutes and seconds.

    pandas.to_datetime takes 3 times as long given the format, and 80 times where it finds none.
    """
    if re.match(_FILE_NAME_TIME, text[0].as_py()):
        text = pc.replace_substring_regex(text, _FILE_NAME_TIME, r"\1 \2:\3:\4")
    head, minute, second, part, tail = pc.extract_regex(text, _CLOCK).flatten()
    minutes, seconds, parts = (
        _each(categorical(cells), _number) for cells in (minute, second, part)
    )
    within_hour = minutes * 60 + seconds + parts
    if _all_match(text, r"^\d+(:\d\d){1,2}([.,]\d+)?$"):
        first = head.cast(pa.float64()).to_numpy()
        clock = first * 3600 + within_hour
        stopwatch = np.where(pc.equal(second, "").to_numpy(), first * 60 + minutes + parts, clock)
        doubt = "could be hours or minutes; write it as h:mm:ss"
        return OrderKeys([clock, stopwatch], doubt, time_of_day=first.max() == 23)
    full_hour = pc.if_else(pc.equal(minute, ""), "", ":00")
    hours = categorical(pc.binary_join_element_wise(head, full_hour, tail, ""))
    keys = [
        _each(hours, _HourParser(first)) + within_hour for first in _day_orders(hours, day_first)
    ]
    doubt = "could have the day or the month first; set dataset.day_first=true or false"
    if day_first is None and all(map(_SHORT_YEAR.match, values(hours))):
        with suppress(Unreadable):
            keys.append(_each(renamed(hours, "20{}".format), _HourParser(False)) + within_hour)
            doubt += ", or write the year in full if it comes first"
    time_of_day = keys[0].min() >= 0 and keys[0].max() < 24 * 3600
    undated = (keys[0] >= 0) & (keys[0] < 366 * 24 * 3600)  # text without a year gets 1970
    dated = not undated.any() and _is_dated(keys[0].astype(np.int64).astype("datetime64[s]"))
    return OrderKeys(keys, doubt, time_of_day, dated)


def _number(digits: str) -> float:
    return float(digits.replace(",", ".") or 0)


def _each(column: pd.Categorical, parse: Callable[[str], float]) -> np.ndarray:
    numbers = np.empty(len(column.categories))
    for code, value in enumerate(values(column)):
        try:
            numbers[code] = parse(value)
        except (parser.ParserError, OverflowError) as error:
            raise Unreadable(int((column.codes == code).argmax())) from error
        except ValueError as error:
            raise Unreadable(int((column.codes == code).argmax()), str(error)) from error
    return numbers[column.codes]


def _day_orders(dates: pd.Categorical, day_first: bool | None) -> list[bool]:
    """The values of `day_first` that the dates allow."""
    pairs = [match.groups() for match in map(_DAY_AND_MONTH.search, values(dates)) if match]
    if not pairs:
        return [False]
    orders = [False, True] if day_first is None else [day_first]
    if allowed := [first for first in orders if all(int(pair[first]) <= 12 for pair in pairs)]:
        return allowed
    month = 1 + orders[0]
    wrong = where(dates, lambda date: (m := _DAY_AND_MONTH.search(date)) and int(m[month]) > 12)
    cause = "has its day and month the other way round from other rows, or from dataset.day_first"
    raise Unreadable(int(wrong.argmax()), cause)


class _HourParser:
    def __init__(self, day_first: bool) -> None:
        self.day_first = day_first
        self.zones: set[str | None] = set()
        self.has_year: set[bool] = set()

    def __call__(self, text: str) -> float:
        if _BARE_NUMBER.fullmatch(text):  # dateutil would take it for a day of the month
            raise ValueError("is not written like the other rows")
        day_first = self.day_first and bool(_DAY_AND_MONTH.search(text))
        undated = _EPOCH.replace(tzinfo=None)
        moment = parser.parse(text, default=undated, dayfirst=day_first, tzinfos=self._offset)
        if len(self.zones) > 1:
            raise ValueError("names its time zone unlike other rows; use offsets, as +01:00")
        self.has_year.add(moment.year != undated.year)
        if len(self.has_year) > 1:
            raise ValueError("has a full date where other rows have none, or the reverse")
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds()

    def _offset(self, name: str | None, offset: int | None) -> int:
        self.zones.add(name if offset is None else "offset")
        return offset or 0
