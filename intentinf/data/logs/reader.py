"""A table to a corpus, before any split is made."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd
import pyarrow as pa

from intentinf.data import limits
from intentinf.data.corpus import Corpus
from intentinf.data.labels import caseless, clean, in_order
from intentinf.data.logs.action_lists import action_lists, unpack
from intentinf.data.logs.actions import read_actions
from intentinf.data.logs.coded import Coded, natural
from intentinf.data.logs.columns import Header, Wanted, spelling
from intentinf.data.logs.files import without_suffix
from intentinf.data.logs.ordering import sort_rows
from intentinf.data.logs.records import cell_text
from intentinf.data.logs.sequences import if_constant, own_columns, per_sequence
from intentinf.data.logs.table import Table
from intentinf.data.ragged import Ragged
from intentinf.data.schema import Roles, Schema
from intentinf.data.splits import split_name
from intentinf.data.wording import counted, listed, quoted
from intentinf.errors import InputError

_LIFECYCLE = ("lifecycletransition", "lifecycle")
# In a folder, where a row comes from can play a role too.
PLACES = {
    "file": without_suffix,
    "folder": lambda name: PurePath(name).parent.name,
}


def header_of(table: Table, wanted: Wanted) -> Header:
    places = [] if table.files is None else [name for name in PLACES if name not in table.names]
    return Header(table.source, table.names, wanted, places, table.declared)


def build_corpus(table: Table, header: Header) -> Corpus:
    """By the roles that the header has found, and its order column.

    Splits are as the log has them, or ''. Nothing depends on the order of the sequences.
    """
    config, saved, roles = header.wanted.config, header.wanted.saved, header.roles
    table, keep = _kept_rows(table, header)
    if not len(table):
        raise InputError(f"{table.source} has no events.")
    limits.check_events(len(table), table.source)
    table = _with_places(table, roles)
    ids = _named_ids(table, roles.get("sequence", ()))
    action, lists, separator = roles["action"], None, None
    if len(action) == 1:
        lists, separator = action_lists(
            table,
            action[0],
            config.action_separator,
            saved.action_separator if _same(saved.columns.get("action", ()), action) else None,
            one_row_each=ids is None or len(ids.values) == len(table),
        )
    if ids is None:
        ids = _implied_ids(table, header.wanted, row_is_sequence=lists is not None)
    ids = ids.sorted(natural)
    order_columns = _find_order(table, ids, header)
    table = _with_places(table, roles)
    schema = Schema(
        roles,
        header.declined,
        order_was_named=bool(header.wanted.named("order"))
        or (saved.order_was_named and _same(saved.columns["order"], order_columns)),
        keep=keep,
        records=config.records,
        action_separator=separator,
        day_first=config.day_first,
    )
    sequences = _sequence_table(table, ids, roles)
    order, order_notes = sort_rows(table, ids, schema, join_files=config.join_files)
    events, owners = table, ids.codes
    if lists is not None:
        events, rows = unpack(table.take(order), action[0], lists.take(order))
        owners, order = ids.codes[order][rows], np.arange(len(rows))
    lengths = np.bincount(owners)
    _check_length(lengths, table, ids)
    actions, notes = read_actions(events, action, case_sensitive=config.case_sensitive)
    actions = actions.sorted(caseless)
    return Corpus(
        name=config.name,
        actions=Ragged.from_lengths(actions.codes[order], lengths),
        action_names=tuple(actions.values),
        sequences=sequences,
        intentions=_intentions(sequences, table, roles),
        case_sensitive=config.case_sensitive,
        schema=schema,
        notes=(*table.notes, *header.notes, *order_notes, *notes, *_lifecycle_notes(table)),
    )


def _same(saved: Sequence[str], columns: Sequence[str]) -> bool:
    return list(map(spelling, saved)) == list(map(spelling, columns))


def _kept_rows(table: Table, header: Header) -> tuple[Table, dict[str, str]]:
    """The rows that `dataset.keep` asks for, or else those that the model's did."""
    named, keep = header.wanted.config.keep, {}
    for name, value in (header.wanted.saved.keep if named is None else named).items():
        column = header.column(str(name))
        if column not in table.names:
            if named is not None:
                raise InputError(
                    f"{table.source} has no column {quoted(str(name))}; "
                    f"dataset.keep may name {listed(table.names)}."
                )
            table = table.noting(f"Kept every row: the model's column {quoted(name)} is not here.")
            continue
        values, keep[column] = table.coded(column), clean(cell_text(value))
        kept = values.map(caseless).where(caseless(keep[column]).__eq__)
        if not kept.any():
            raise InputError(
                f"{table.source}: no row has {quoted(keep[column])} in {quoted(column)}; "
                f"dataset.keep may ask for {listed(values.values)}."
            )
        if not kept.all():
            left_out = f"{counted((~kept).sum(), 'row')} whose {quoted(column)}"
            table = table.take(kept).noting(f"Left out {left_out} is not {quoted(keep[column])}.")
    return table, keep


def _lifecycle_notes(table: Table) -> list[str]:
    """A process log may have a row for an action's start, and another for its end."""
    return [
        f"Starts and completions in {quoted(name)} both count as actions; to keep one kind, set "
        f"dataset.keep={{{name.replace(':', '_').replace(' ', '_')}:complete}}."
        for name in table.names
        if spelling(name) in _LIFECYCLE
        and {"start", "complete"} <= set(map(caseless, table.coded(name).values))
    ]


def _find_order(table: Table, ids: Coded, header: Header) -> tuple[str, ...]:
    """A session's own time, repeated on its rows, must not hide a column that orders them."""
    first = found = header.find("order")
    asked_for = any(header.wanted.asks_for(name, "order") for name in first)
    constant: list[str] = []
    while found and not asked_for and if_constant(table.cells[found[-1]], ids) is not None:
        constant.append(found[-1])
        if len(ids.values) == len(table):
            break
        found = header.find("order", unless=constant)
    return found or first


def _columns(roles: Roles, *but: str) -> set[str]:
    return {name for role, names in roles.items() if role not in but for name in names}


def _with_places(table: Table, roles: Roles) -> Table:
    for name in sorted(_columns(roles) - set(table.names)):
        assert table.files is not None
        place = table.files.map(PLACES[name])
        table = table.with_column(name, pa.array(place.values).take(place.codes))
    return table


def _named_ids(table: Table, columns: Sequence[str]) -> Coded | None:
    if not columns:
        return None
    parts = [table.coded(name) for name in columns]
    table.refuse(
        ~np.all([part.where(bool) for part in parts], axis=0),
        lambda _: f"no sequence id in {listed(columns)}; fill it in, or remove the row.",
    )
    ids = Coded.joined(parts, "/")
    table.refuse(
        pd.Index(ids.values, dtype=object).duplicated()[ids.codes],
        lambda row: f"two sequences would have the id {quoted(ids[row])}; use no / in its parts.",
    )
    return ids


def _implied_ids(table: Table, wanted: Wanted, *, row_is_sequence: bool) -> Coded:
    """Without an id column, each list of actions is a sequence, or else each file."""
    files = None if table.files is None else table.files.map(without_suffix)
    if row_is_sequence:
        numbers = Coded(np.arange(len(table)), [str(n + 1) for n in range(len(table))])
        return numbers if files is None else Coded.joined([files, numbers], "/")
    if files is not None:
        assert table.files is not None
        return files if len(files.values) == len(table.files.values) else table.files
    # A column that we do not know may be the id, and the sequences must not run together.
    if wanted.named("sequence") is None and wanted.count_known(table.names) < len(table.names):
        raise InputError(
            f"{table.source}: found no sequence column among {listed(table.names)}; "
            "name it with dataset.sequence_column=NAME ('' if all rows are one sequence)."
        )
    return Coded(np.zeros(len(table), dtype=np.int32), ["1"])


def _sequence_table(table: Table, ids: Coded, roles: Roles) -> pd.DataFrame:
    columns: dict[str, object] = {"sequence_id": ids.values}
    for role, key in (("user", str), ("split", _split_key), ("intention", caseless)):
        columns[role] = ""
        for name in roles.get(role, ()):
            columns[role] = per_sequence(table, ids, name, role, key).to_numpy()
    # The parts of a joined id, such as a trial number, are worth grouping by.
    used = _columns(roles, "sequence") if len(roles.get("sequence", ())) > 1 else _columns(roles)
    return pd.DataFrame(columns | own_columns(table, ids, used)).astype(str)


def _split_key(split: str) -> str:
    return split_name(split) or caseless(split)


def _check_length(lengths: np.ndarray, table: Table, ids: Coded) -> None:
    if lengths.max() > limits.MAX_LENGTH:
        row = int((ids.codes == lengths.argmax()).argmax())
        raise InputError(
            f"{table.where(row)}: sequence {quoted(ids[row])} has {lengths.max():,} actions, and "
            f"the limit is {limits.MAX_LENGTH:,}; check dataset.sequence_column."
        )


def _intentions(sequences: pd.DataFrame, table: Table, roles: Roles) -> tuple[str, ...]:
    intentions = in_order(set(sequences["intention"].unique()) - {""})
    if len(intentions) > limits.MAX_INTENTIONS:
        raise InputError(
            f"{table.source}: {listed(roles['intention'])} has {len(intentions):,} intentions, and "
            f"the limit is {limits.MAX_INTENTIONS:,}; is it an id? Check dataset.intention_column."
        )
    return intentions
