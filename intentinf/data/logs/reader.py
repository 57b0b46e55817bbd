"""A log to sequences, before any split is made."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd
import pyarrow as pa

from intentinf.data import limits
from intentinf.data.config import AT_INTENTION
from intentinf.data.formats.folders import without_suffix
from intentinf.data.formats.frames import cell_text
from intentinf.data.formats.second_table import with_labels
from intentinf.data.labels import caseless, clean, counted, in_order, listed, quoted
from intentinf.data.logs.actions import action_lists, read_actions, unpack
from intentinf.data.logs.categories import (
    combinations,
    from_texts,
    natural,
    renamed,
    sorted_by,
    values,
    where,
)
from intentinf.data.logs.columns import (
    Header,
    ProbabilityLayout,
    Wanted,
    find_probabilities,
    spelling,
)
from intentinf.data.logs.constants import if_constant, own_columns, per_sequence
from intentinf.data.logs.features import kind_of, read_features
from intentinf.data.logs.gaps import read_gaps
from intentinf.data.logs.ordering import sort_rows
from intentinf.data.logs.raw import RawLog
from intentinf.data.logs.reshaping import cut_streams, merge_repeats
from intentinf.data.schema import DURATION, Roles, Schema
from intentinf.data.sequences import FEATURE, GAP, PAUSE, Sequences
from intentinf.data.splits import split_name
from intentinf.errors import InputError

_LIFECYCLE = ("lifecycletransition", "lifecycle")
# In a folder, where a row comes from can play a role too.
PLACES = {
    "file": without_suffix,
    "folder": lambda name: PurePath(name).parent.name,
}


def labelled(log: RawLog, wanted: Wanted) -> RawLog:
    return with_labels(log, header_of(log, wanted)) if wanted.config.labels else log


def header_of(log: RawLog, wanted: Wanted) -> Header:
    places = [] if log.files is None else [name for name in PLACES if name not in log.names]
    return Header(log.source, log.names, wanted, places, log.declared)


def find_actions(header: Header) -> ProbabilityLayout | None:
    """Requires an action column, unless there are probabilities; then it gives their layout."""
    if (layout := find_probabilities(header)) is None:
        header.require("action")
    return layout


def build_sequences(log: RawLog, header: Header, layout: ProbabilityLayout | None) -> Sequences:
    """By the roles that the header has found, and its columns of order and time.

    Splits are as the log has them, or ''. Nothing depends on the order of the sequences.
    """
    config, saved, roles = header.wanted.config, header.wanted.saved, header.roles
    action, lists, separator = roles.get("action", ()), None, None
    log, keep = _kept_rows(log, header)
    if not len(log):
        raise InputError(f"{log.source} has no events.")
    limits.check_events(len(log), log.source)
    log = _with_places(log, roles)
    ids = _named_ids(log, roles.get("sequence", ()))
    if len(action) == 1:
        lists, separator = action_lists(
            log,
            action[0],
            config.action_separator,
            saved.action_separator if _same(saved.columns.get("action", ()), action) else None,
            one_row_each=ids is None or len(ids.categories) == len(log),
        )
    if ids is None and config.cut and log.files is None:
        ids = _named_ids(log, roles.get("user", ()))
    if ids is None:
        ids = _implied_ids(log, header.wanted, row_is_sequence=lists is not None)
    ids = sorted_by(ids, natural)
    order_columns = _find_order(log, ids, header)
    log = _with_places(log, roles)
    schema = Schema(
        roles,
        header.declined,
        order_was_named=bool(header.wanted.named("order"))
        or (saved.order_was_named and _same(saved.columns["order"], order_columns)),
        keep=keep,
        records=config.records,
        action_separator=separator,
        day_first=config.day_first,
        header=config.columns and list(map(str, config.columns)),
        path_pattern=config.path_pattern,
        cut=config.cut,
        merge_repeats=config.merge_repeats,
        max_actions=getattr(config, "max_actions", None),
    )
    table = None if config.cut else _sequence_table(log, ids, roles)
    order, keys, order_notes = sort_rows(log, ids, schema, join_files=config.join_files)
    gaps = (
        None if lists is not None else read_gaps(log, header, order, np.bincount(ids.codes), keys)
    )
    pauses = None
    if table is None:
        ids = cut_streams(log, roles, ids, order, gaps, str(config.cut))
        table = _sequence_table(log, ids, roles)
        if gaps is not None:
            is_first = np.diff(ids.codes[order], prepend=-1) != 0
            gaps, pauses = (np.where(is_first == first, gaps, np.nan) for first in (False, True))
    events, rows = log, order  # for each step, its row of the log
    if lists is not None:
        events, places = unpack(log.take(order), action[0], lists.take(order))
        rows, order = order[places], np.arange(len(places))
    lengths = np.bincount(ids.codes[rows])
    if not config.merge_repeats:
        _check_length(lengths, log, ids)
    candidates, notes = None, list[str]()
    if layout:
        from intentinf.data.logs.probabilities import read_probabilities  # and with it SciPy

        actions, candidates = read_probabilities(log, layout, case_sensitive=config.case_sensitive)
        schema = replace(schema, probability_prefix=layout.prefix, probability_column=layout.column)
    else:
        actions, notes = read_actions(
            events,
            action,
            case_sensitive=config.case_sensitive,
            are_lumped=bool(schema.max_actions),
        )
        actions = sorted_by(actions, caseless)
    steps = {"action": actions[order]}
    if gaps is not None:
        steps[GAP] = gaps
    if pauses is not None and config.cut == AT_INTENTION:
        steps[PAUSE] = pauses
    if config.merge_repeats:  # which makes that feature, so the log does not lack it
        given = {name: kind for name, kind in saved.features.items() if name != DURATION}
        header.wanted = Wanted(config, replace(saved, features=given))
    features = read_features(log, header)
    steps |= {FEATURE + name: feature[rows] for name, feature in features.items()}
    used = {*_columns(roles), *map(header.column, features), *(layout.columns if layout else ())}
    sequences = Sequences(
        name=config.name,
        steps=pd.DataFrame(steps),
        lengths=lengths,
        table=table,
        intentions=_intentions(table, log, roles),
        case_sensitive=config.case_sensitive,
        schema=replace(schema, features={name: kind_of(each) for name, each in features.items()}),
        unused=tuple(name for name in log.names if name not in used and log.is_flat(name)),
        candidates=candidates and candidates.at(order),
        notes=(*log.notes, *header.notes, *order_notes, *notes, *_lifecycle_notes(log)),
    )
    if config.merge_repeats:
        sequences = merge_repeats(sequences)
        _check_length(sequences.lengths, log, ids)
    return sequences


def _same(saved: Sequence[str], columns: Sequence[str]) -> bool:
    return list(map(spelling, saved)) == list(map(spelling, columns))


def _kept_rows(log: RawLog, header: Header) -> tuple[RawLog, dict[str, str]]:
    """The rows that `dataset.keep` asks for, or else those that the model's did."""
    named, keep = header.wanted.config.keep, {}
    for name, value in (header.wanted.saved.keep if named is None else named).items():
        column = header.column(str(name))
        if column not in log.names:
            if named is not None:
                raise InputError(
                    f"{log.source} has no column {quoted(str(name))}; "
                    f"dataset.keep may name {listed(log.names)}."
                )
            log = log.noting(f"Kept every row: the model's column {quoted(name)} is not here.")
            continue
        cells, keep[column] = log.labels(column), clean(cell_text(value))
        kept = renamed(cells, caseless) == caseless(keep[column])
        if not kept.any():
            raise InputError(
                f"{log.source}: no row has {quoted(keep[column])} in {quoted(column)}; "
                f"dataset.keep may ask for {listed(values(cells))}."
            )
        if not kept.all():
            left_out = f"{counted((~kept).sum(), 'row')} whose {quoted(column)}"
            log = log.take(kept).noting(f"Left out {left_out} is not {quoted(keep[column])}.")
    return log, keep


def _lifecycle_notes(log: RawLog) -> list[str]:
    """A process log may have a row for an action's start, and another for its end."""
    return [
        f"Starts and completions in {quoted(name)} both count as actions; to keep one kind, set "
        f"dataset.keep={{{name.replace(':', '_').replace(' ', '_')}:complete}}."
        for name in log.names
        if spelling(name) in _LIFECYCLE
        and {"start", "complete"} <= set(map(caseless, values(log.labels(name))))
    ]


def _find_order(log: RawLog, ids: pd.Categorical, header: Header) -> tuple[str, ...]:
    """A session's own time, repeated on its rows, must not hide a column that orders them."""
    first = found = header.find("order")
    asked_for = any(header.wanted.asks_for(name, "order") for name in first)
    constant: list[str] = []
    while found and not asked_for and if_constant(log.cells[found[-1]], ids) is not None:
        constant.append(found[-1])
        if len(ids.categories) == len(log):
            break
        found = header.find("order", unless=constant)
    found = found or first
    times = header.wanted.saved.columns.get("time")
    if times and _same(times, found) and not log.filled(found).all():
        # A model's times may be missing, and then cannot order the rows.
        header.notes.append(f"Some rows have no {listed(found)}, so the file's order is kept.")
        del header.roles["order"]
        return ()
    return found


def _columns(roles: Roles, *but: str) -> set[str]:
    return {name for role, names in roles.items() if role not in but for name in names}


def _with_places(log: RawLog, roles: Roles) -> RawLog:
    for name in sorted(_columns(roles) - set(log.names)):
        assert log.files is not None
        place = renamed(log.files, PLACES[name])
        log = log.with_column(name, pa.array(values(place)).take(place.codes))
    return log


def _named_ids(log: RawLog, columns: Sequence[str]) -> pd.Categorical | None:
    if not columns:
        return None
    parts = [log.labels(name) for name in columns]
    log.refuse(
        ~np.all([where(part, bool) for part in parts], axis=0),
        lambda _: f"no sequence id in {listed(columns)}; fill it in, or remove the row.",
    )
    codes, texts = combinations(parts, "/")
    ids = from_texts(codes, texts)
    log.refuse(
        pd.Index(texts).duplicated()[codes],
        lambda row: f"two sequences would have the id {quoted(ids[row])}; use no / in its parts.",
    )
    return ids


def _implied_ids(log: RawLog, wanted: Wanted, *, row_is_sequence: bool) -> pd.Categorical:
    """Without an id column, each list of actions is a sequence, or else each file."""
    files = None if log.files is None else renamed(log.files, without_suffix)
    if row_is_sequence:
        numbers = from_texts(np.arange(len(log)), map(str, range(1, len(log) + 1)))
        return numbers if files is None else from_texts(*combinations([files, numbers], "/"))
    if files is not None:
        assert log.files is not None
        return files if len(files.categories) == len(log.files.categories) else log.files
    # A column that we do not know may be the id, and the sequences must not run together.
    is_one = wanted.config.cut or wanted.named("sequence") is not None
    if not is_one and wanted.count_known(log.names) < len(log.names):
        raise InputError(
            f"{log.source}: found no sequence column among {listed(log.names)}; "
            "name it with dataset.sequence_column=NAME ('' if all rows are one sequence)."
        )
    return from_texts(np.zeros(len(log), dtype=np.int32), ["1"])


def _sequence_table(log: RawLog, ids: pd.Categorical, roles: Roles) -> pd.DataFrame:
    columns: dict[str, object] = {"sequence_id": ids.categories}
    for role, key in (("user", str), ("split", _split_key), ("intention", caseless)):
        columns[role] = ""
        for name in roles.get(role, ()):
            columns[role] = per_sequence(log, ids, name, role, key)
    # The parts of a joined id, such as a trial number, are worth grouping by.
    used = _columns(roles, "sequence") if len(roles.get("sequence", ())) > 1 else _columns(roles)
    return pd.DataFrame(columns | own_columns(log, ids, used)).astype(str)


def _split_key(split: str) -> str:
    return split_name(split) or caseless(split)


def _check_length(lengths: np.ndarray, log: RawLog, ids: pd.Categorical) -> None:
    if lengths.max() > limits.MAX_LENGTH:
        row = int((ids.codes == lengths.argmax()).argmax())
        raise InputError(
            f"{log.where(row)}: sequence {quoted(ids[row])} has {lengths.max():,} actions, and "
            f"the limit is {limits.MAX_LENGTH:,}; check dataset.sequence_column. dataset.cut "
            "divides a stream, and dataset.merge_repeats=true merges frames."
        )


def _intentions(table: pd.DataFrame, log: RawLog, roles: Roles) -> tuple[str, ...]:
    intentions = in_order(set(table["intention"].unique()) - {""})
    if len(intentions) > limits.MAX_INTENTIONS:
        raise InputError(
            f"{log.source}: {listed(roles['intention'])} has {len(intentions):,} intentions, and "
            f"the limit is {limits.MAX_INTENTIONS:,}; is it an id? Check dataset.intention_column."
        )
    return intentions
