"""Each row's action, and which spellings are one action."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import pyarrow.compute as pc

from intentinf.data import limits
from intentinf.data.labels import action_key
from intentinf.data.logs.coded import Coded
from intentinf.data.logs.table import Table
from intentinf.data.wording import listed, quoted
from intentinf.errors import InputError

# Among this many rows, some action is sure to repeat.
_ENOUGH_ROWS = 200
_FIX = "is it an id, a time or free text? Choose another with dataset.action_column=NAME"


def read_actions(
    table: Table, columns: Sequence[str], *, case_sensitive: bool
) -> tuple[Coded, list[str]]:
    """The actions, and notes for the user."""
    for name in columns:
        # The top of a long column shows the mistake without a pass over all of it.
        top = table.text(name)[: 10 * limits.MAX_ACTIONS]
        _refuse_objects(top[0].as_py(), table, name)
        _check_count(pc.count_distinct(top).as_py(), len(top), table, columns)
    spellings = Coded.joined([table.coded(name) for name in columns], " ").map(str)
    table.refuse(
        spellings.where(lambda action: not action),
        lambda _: f"no action in {listed(columns)}; fill it in, or remove the row.",
    )
    _check_count(len(spellings.values), len(table), table, columns)
    key = partial(action_key, case_sensitive=case_sensitive)
    actions = spellings.respelt(key)
    counts = Counter(map(key, spellings.values))
    if merged := sorted(name for name in actions.values if counts[key(name)] > 1):
        return actions, [
            f"Actions that differ only in case are one action: {listed(merged)} "
            "(dataset.case_sensitive=true keeps them apart)."
        ]
    return actions, []


def _refuse_objects(first: str, table: Table, column: str) -> None:
    keys = []
    with suppress(ValueError, RecursionError):
        keys = list(json.loads(first)) if first.startswith("{") else []
    if keys:
        raise InputError(
            f"{table.where(0)}: {quoted(column)} holds objects with the keys {listed(keys)}, not "
            f"actions. In a JSON file, set dataset.records={column} and dataset.action_column to "
            "one of those keys; elsewhere, give that key a column of its own."
        )


def _check_count(n_actions: int, n_rows: int, table: Table, columns: Sequence[str]) -> None:
    subject = f"{table.source}: the action, {listed(columns)},"
    if n_actions > limits.MAX_ACTIONS:
        raise InputError(
            f"{subject} has more values than the limit of {limits.MAX_ACTIONS:,}; {_FIX}."
        )
    if n_actions == n_rows >= _ENOUGH_ROWS:
        raise InputError(f"{subject} is different in every row; {_FIX}.")
