"""The time from each row to the one before it. Nothing else of a log's times is kept."""

from collections.abc import Callable

import numpy as np

from intentinf.data.labels import counted, listed
from intentinf.data.logs.columns import Header, is_time
from intentinf.data.logs.ordering import read_keys
from intentinf.data.logs.raw import RawLog
from intentinf.data.logs.times import OrderKeys
from intentinf.data.sequences import gaps_between
from intentinf.errors import InputError

_MOST_BACKWARDS = 0.05  # of the gaps; clocks slip, but durations fall half of the time


def read_gaps(
    log: RawLog, header: Header, order: np.ndarray, lengths: np.ndarray, keys: OrderKeys | None
) -> np.ndarray | None:
    """For the rows in this order; `keys` are the order column's.

    A column that nobody asked for is left out, with a note, unless it clearly holds times.
    """
    wanted, is_first = header.wanted, np.isin(np.arange(len(order)), lengths.cumsum() - lengths)
    is_models = "time" in wanted.saved.columns
    is_asked_for = is_models or wanted.named("time") is not None
    if not is_asked_for and (wanted.saved.columns or is_first.all()):
        return None

    def gaps_of(moments: np.ndarray) -> np.ndarray:
        return np.where(is_first, np.nan, gaps_between(np.roll(moments[order], 1), moments[order]))

    try:
        ordered_by = header.roles.get("order", ())
        is_clock = keys and (keys.dated or (len(ordered_by) == 1 and is_time(ordered_by[0])))
        if is_clock and not is_asked_for:
            header.roles["time"] = ordered_by
        elif not header.find("time"):
            return None
        columns = header.roles["time"]
        gaps = _gaps(log, header, keys if columns == ordered_by else None, gaps_of)
        backwards = gaps < 0
        # For a model, a slip costs its own gap only; unless nothing else vouches for the order.
        is_checked = not is_models or ("order" in wanted.saved.columns and not ordered_by)
        if is_checked and backwards.sum() > _MOST_BACKWARDS * np.isfinite(gaps).sum():
            cause = (
                "so it holds no times. If it holds durations, name it in dataset.feature_columns"
            )
            if is_models:
                cause = "and its empty cells leave nothing to sort by; fill them in, or add steps"
            raise InputError(
                f"{log.where(order[backwards.argmax()])}: {listed(columns)} runs backwards, at "
                f"{counted(backwards.sum(), 'row')} in all, {cause}."
            )
    except InputError as error:
        if is_asked_for:
            raise
        header.roles.pop("time", None)
        header.notes.append(f"No times are used (dataset.time_column chooses them). {error}")
        return None
    if not (is_asked_for or (gaps > 0).any()):
        del header.roles["time"]
        return None
    if backwards.any():
        header.notes.append(f"Left out {counted(backwards.sum(), 'gap')} in which time runs back.")
    return np.where(backwards, np.nan, gaps).astype(np.float32)


def _gaps(
    log: RawLog,
    header: Header,
    keys: OrderKeys | None,
    gaps_of: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    columns, filled = header.roles["time"], np.ones(len(log), dtype=bool)
    if keys is None:
        if not (filled := log.filled(columns)).any():
            return np.full(len(log), np.nan)
        keys = read_keys(log.take(filled), columns, header.wanted.config.day_first, "time")
    rows = (filled.cumsum() - 1).clip(min=0)
    readings = [gaps_of(key[rows]) for key in keys.keys]
    if not keys.agree(readings):
        raise InputError(f"{log.source}: {listed(columns)} {keys.doubt}.")
    return np.where(np.isnan(gaps_of(np.where(filled, 0, np.nan))), np.nan, readings[0])
