"""A table to a corpus, before any split is made."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd
import pyarrow as pa

from intentinf.data import limits
from intentinf.data.config import LogConfig
from intentinf.data.corpus import Corpus
from intentinf.data.labels import caseless
from intentinf.data.logs.action_lists import action_lists, unpack
from intentinf.data.logs.actions import read_actions
from intentinf.data.logs.coded import Coded, natural
from intentinf.data.logs.columns import Header, count_known
from intentinf.data.logs.files import without_suffix
from intentinf.data.logs.ordering import sort_rows
from intentinf.data.logs.sequences import own_columns, per_sequence
from intentinf.data.logs.table import Table
from intentinf.data.ragged import Ragged
from intentinf.data.splits import split_name
from intentinf.data.wording import listed, quoted
from intentinf.errors import InputError

Roles = Mapping[str, Sequence[str]]  # the columns that play each role
# In a folder, where a row comes from can play a role too.
PLACES = {
    "file": without_suffix,
    "folder": lambda name: PurePath(name).parent.name,
}


def header_of(table: Table, config: LogConfig) -> Header:
    places = [] if table.files is None else [name for name in PLACES if name not in table.names]
    return Header(table.source, table.names, config, places)


def build_corpus(table: Table, roles: Roles, config: LogConfig) -> Corpus:
    """Splits are as the log has them, or ''. Nothing depends on the order of the sequences."""
    if not len(table):
        raise InputError(f"{table.source} has no events.")
    limits.check_events(len(table), table.source)
    used = {name for columns in roles.values() for name in columns}
    table = _with_places(table, used)
    ids = _named_ids(table, roles["sequence"])
    lists = None
    if len(roles["action"]) == 1:
        one_row_each = ids is None or len(ids.values) == len(table)
        lists = action_lists(
            table, roles["action"][0], config.action_separator, one_row_each=one_row_each
        )
    if ids is None:
        ids = _implied_ids(table, config, row_is_sequence=lists is not None)
    ids = ids.sorted(natural)
    sequences = _sequence_table(table, ids, roles, used)
    # With a row for each sequence there is nothing to order, whatever a `date` column holds.
    order_columns = roles["order"] if len(ids.values) < len(table) else ()
    order, order_notes = sort_rows(table, ids, order_columns, config.day_first)
    events, owners = table, ids.codes
    if lists is not None:
        events, rows = unpack(table.take(order), roles["action"][0], lists.take(order))
        owners, order = ids.codes[order][rows], np.arange(len(rows))
    lengths = np.bincount(owners)
    _check_length(lengths, table, ids)
    actions, notes = read_actions(events, roles["action"], case_sensitive=config.case_sensitive)
    actions = actions.sorted(caseless)
    return Corpus(
        name=config.name,
        actions=Ragged.from_lengths(actions.codes[order], lengths),
        action_names=tuple(actions.values),
        sequences=sequences,
        intentions=_intentions(sequences, table, roles),
        case_sensitive=config.case_sensitive,
        notes=(_roles_note(roles), *table.notes, *order_notes, *notes),
    )


def _with_places(table: Table, used: set[str]) -> Table:
    for name in sorted(used - set(table.names)):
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


def _implied_ids(table: Table, config: LogConfig, *, row_is_sequence: bool) -> Coded:
    """Without an id column, each list of actions is a sequence, or else each file."""
    files = None if table.files is None else table.files.map(without_suffix)
    if row_is_sequence:
        numbers = Coded(np.arange(len(table)), [str(n + 1) for n in range(len(table))])
        return numbers if files is None else Coded.joined([files, numbers], "/")
    if files is not None:
        assert table.files is not None
        return files if len(files.values) == len(table.files.values) else table.files
    # A column that we do not know may be the id, and the sequences must not run together.
    if config.sequence_column is None and count_known(table.names, config) < len(table.names):
        raise InputError(
            f"{table.source}: found no sequence column among {listed(table.names)}; "
            "name it with dataset.sequence_column=NAME ('' if all rows are one sequence)."
        )
    return Coded(np.zeros(len(table), dtype=np.int32), ["1"])


def _sequence_table(table: Table, ids: Coded, roles: Roles, used: set[str]) -> pd.DataFrame:
    columns: dict[str, object] = {"sequence_id": ids.values}
    for role, key in (("user", str), ("split", _split_key), ("intention", caseless)):
        columns[role] = ""
        for name in roles.get(role, ()):
            columns[role] = per_sequence(table, ids, name, role, key).to_numpy()
    # The parts of a joined id, such as a trial number, are worth grouping by.
    if len(roles["sequence"]) > 1:
        used = {name for role in roles.keys() - {"sequence"} for name in roles[role]}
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
    intentions = sorted(set(sequences["intention"].unique()) - {""}, key=caseless)
    if len(intentions) > limits.MAX_INTENTIONS:
        raise InputError(
            f"{table.source}: {listed(roles['intention'])} has {len(intentions):,} intentions, and "
            f"the limit is {limits.MAX_INTENTIONS:,}; is it an id? Check dataset.intention_column."
        )
    return tuple(intentions)


def _roles_note(roles: Roles) -> str:
    chosen = [
        f"{role} = {' + '.join(map(quoted, columns))}" for role, columns in roles.items() if columns
    ]
    order = "" if roles["order"] else "; actions are in the file's order"
    return f"Columns: {', '.join(chosen)}{order}."
