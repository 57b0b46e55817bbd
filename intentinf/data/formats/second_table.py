"""A second table of labels, joined to the events by sequence id or by time."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from intentinf.data.config import LogConfig
from intentinf.data.formats.folders import read_file, without_suffix
from intentinf.data.labels import counted, listed, quoted
from intentinf.data.logs.categories import combinations, renamed, values
from intentinf.data.logs.columns import Header, Wanted, spelling
from intentinf.data.logs.ordering import read_keys
from intentinf.data.logs.raw import RawLog
from intentinf.errors import InputError

_STARTS = {"start", "starttime", "begin", "begintime", "onset", "from"}
_ENDS = {"end", "endtime", "stop", "stoptime", "offset", "to"}
_MOST_OVERLAP = 20  # intervals at the average event


def with_labels(log: RawLog, header: Header) -> RawLog:
    """The log with the table's other columns, which are empty where no row of it matches."""
    config = header.wanted.config
    path = Path(str(config.labels)).expanduser()
    if not path.is_file():
        raise InputError(f"dataset.labels: there is no file {path}.")
    own = LogConfig(encoding=config.encoding, intention_column=config.intention_column)
    table = read_file(path, Wanted(own))
    keys, ours, theirs = _ids(log, header, table)
    bounds = [name for kind in (_STARTS, _ENDS) for name in table.names if spelling(name) in kind]
    if len(bounds) == 2 and (header.find("time") or theirs.has_duplicates or not keys):
        matches = _by_time(log, header, table, bounds, ours, theirs)
        if not keys:
            _refuse_shared_intervals(log, header, table, matches)
        keys = [*keys, *bounds]
    elif keys and not theirs.has_duplicates:
        matches = theirs.get_indexer(ours)
    else:
        if keys:
            table.refuse(theirs.duplicated(), lambda row: f"{quoted(theirs[row])} comes again.")
        raise InputError(
            f"{path} has neither the log's sequence id nor a start and an end, only "
            f"{listed(table.names)}; give those columns the same names in both."
        )
    if (matches < 0).all():
        raise InputError(f"No row of {path} matches an event of {log.source}, by {listed(keys)}.")
    taken = set(map(spelling, log.names))
    for name in (name for name in table.names if name not in keys):
        if spelling(name) in taken:
            raise InputError(f"{path} and {log.source} both have {quoted(name)}; rename one.")
        log = log.with_column(name, table.cells[name].take(pa.array(matches, mask=matches < 0)))
    unmatched, unused = (matches < 0).sum(), len(table) - len(np.unique(matches[matches >= 0]))
    return log.noting(
        f"Joined {path.name} by {listed(keys)}: {counted(unmatched, 'event')} got no row of it, "
        f"and {counted(unused, 'row')} of it got no event."
    )


def _ids(log: RawLog, header: Header, table: RawLog) -> tuple[list[str], pd.Index, pd.Index]:
    """The table's columns that name a sequence or a person, and each side's values of them."""

    def joined(parts: list[pd.Categorical]) -> pd.Index:
        codes, texts = combinations(parts, "/")
        return pd.Index(texts, dtype=str).take(codes)

    other = Header(table.source, table.names, Wanted(LogConfig()))
    for role in ("sequence", "user"):
        columns = [name for name in header.find(role) if name in log.names]
        keys = list(filter(None, map(other.column, columns)))
        parts = list(map(log.labels, columns))
        if role == "sequence" and not columns and log.files is not None:
            parts, keys = (
                [renamed(log.files, without_suffix)],
                [*filter(None, [other.column("file")])],
            )
            if keys:
                return keys, joined(parts), joined([_stems(table.labels(keys[0]), parts[0])])
        if parts and len(keys) < len(parts):
            keys = list(other.find(role))
        if parts and len(keys) == len(parts):
            return keys, joined(parts), joined(list(map(table.labels, keys)))
    return [], pd.Index([""]).repeat(len(log)), pd.Index([""]).repeat(len(table))


def _stems(names: pd.Categorical, files: pd.Categorical) -> pd.Categorical:
    """A file may be named with its suffix or without."""
    known = set(values(files))
    return renamed(names, lambda x: x if x in known or not Path(x).name else without_suffix(x))


def _refuse_shared_intervals(
    log: RawLog, header: Header, table: RawLog, matches: np.ndarray
) -> None:
    """Recordings that each have their own clock would get each other's labels."""
    named = [name for name in header.find("sequence") or header.find("user") if name in log.names]
    for owners in [*map(log.labels, named)] or [log.files] * (log.files is not None):
        counts = pd.Series(np.asarray(owners)).groupby(matches).nunique().drop(-1, errors="ignore")
        table.refuse(
            np.isin(np.arange(len(table)), counts.index[counts > 1]),
            lambda _: (
                "this interval holds events of several sequences; say whose it is, in a column "
                f"called {listed(named or ['file'])}."
            ),
        )


def _by_time(
    log: RawLog, header: Header, table: RawLog, bounds: list[str], ours: pd.Index, theirs: pd.Index
) -> np.ndarray:
    """Each event's interval, ends included. Of several, it is the one that began last."""

    def moments(of: RawLog, columns: tuple[str, ...]) -> np.ndarray:
        readings = read_keys(of, columns, header.wanted.config.day_first, "time")
        if len(readings.keys) > 1:
            raise InputError(f"{of.source}: {listed(columns)} {readings.doubt}.")
        return readings.keys[0]

    times = moments(log, header.require("time"))
    starts, ends = (moments(table, (name,)) for name in bounds)
    if len({each.dtype.kind == "M" for each in (times, starts, ends)}) > 1:
        raise InputError(f"{table.source} and {log.source} must both have dates, or both numbers.")
    table.refuse(ends < starts, lambda _: "this interval ends before it starts.")
    # One ranking of all three kinds of moment, within their sequence.
    owners = pd.factorize(ours.append([theirs, theirs]))[0]
    ranks = np.unique(np.concatenate([times, starts, ends]), return_inverse=True)[1]
    times, starts, ends = np.split(owners * len(ranks) + ranks, [len(log), len(log) + len(table)])
    order = np.argsort(times, kind="stable")
    firsts, lasts = times[order].searchsorted(starts), times[order].searchsorted(ends, "right")
    if (lasts - firsts).sum() > _MOST_OVERLAP * len(log):
        raise InputError(
            f"{table.source}: its intervals nearly all overlap; check {listed(bounds)}."
        )
    matches = np.full(len(log), -1)
    for row in np.lexsort((-ends, starts)):
        matches[order[firsts[row] : lasts[row]]] = row
    return matches
