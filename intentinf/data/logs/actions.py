"""Each row's action, or its list of actions, and which spellings are one action."""

import ast
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from intentinf.data import limits
from intentinf.data.formats.frames import cells_of
from intentinf.data.labels import action_key, listed, quoted
from intentinf.data.logs.categories import (
    combinations,
    from_texts,
    respelt,
    values,
    where,
)
from intentinf.data.logs.columns import is_action_list
from intentinf.data.logs.raw import RawLog
from intentinf.errors import InputError

# Among this many rows, some action is sure to repeat.
_ENOUGH_ROWS = 200
_FIX = "is it an id, a time or free text? Choose another with dataset.action_column=NAME"
_SEPARATORS = (",", ";", "|", "->", "→", " > ")
_LIST_START = r"""^\s*[\[(]\s*(\{?["']|\]|-?\d+\s*,)"""
_BRACKETED = r"^\s*[\[({<]([^\[\](){}<>]*)[\])}>]\s*$"
# NumPy prints a list without commas, and Python would read its strings as one.
_ADJACENT_STRINGS = re.compile(r"""(?<=['"])\s+(?=['"])""")


def read_actions(
    log: RawLog, columns: Sequence[str], *, case_sensitive: bool, are_lumped: bool = False
) -> tuple[pd.Categorical, list[str]]:
    """The actions, and notes for the user."""
    for name in columns:
        # The top of a long column shows the mistake without a pass over all of it.
        top = log.text(name)[: 10 * limits.MAX_ACTIONS]
        _refuse_objects(top[0].as_py(), log, name)
        _check_count(pc.count_distinct(top).as_py(), len(top), log, columns, are_lumped)
    spellings = from_texts(*combinations([log.labels(name) for name in columns], " "))
    log.refuse(
        where(spellings, lambda action: not action),
        lambda _: f"no action in {listed(columns)}; fill it in, or remove the row.",
    )
    _check_count(len(spellings.categories), len(log), log, columns, are_lumped)
    key = partial(action_key, case_sensitive=case_sensitive)
    actions = respelt(spellings, key)
    counts = Counter(map(key, values(spellings)))
    if merged := sorted(name for name in values(actions) if counts[key(name)] > 1):
        return actions, [
            f"Actions that differ only in case are one action: {listed(merged)} "
            "(dataset.case_sensitive=true keeps them apart)."
        ]
    return actions, []


def _refuse_objects(first: str, log: RawLog, column: str) -> None:
    keys = []
    with suppress(ValueError, RecursionError):
        keys = list(json.loads(first)) if first.startswith("{") else []
    if keys:
        raise InputError(
            f"{log.where(0)}: {quoted(column)} holds objects with the keys {listed(keys)}, not "
            f"actions. In a JSON file, set dataset.records={column} and dataset.action_column to "
            "one of those keys; elsewhere, give that key a column of its own."
        )


def _check_count(
    n_actions: int, n_rows: int, log: RawLog, columns: Sequence[str], are_lumped: bool
) -> None:
    subject = f"{log.source}: the action, {listed(columns)},"
    if n_actions > limits.MAX_ACTIONS and not are_lumped:
        raise InputError(
            f"{subject} has more values than the limit of {limits.MAX_ACTIONS:,}; {_FIX}, or keep "
            "the commonest with dataset.max_actions=N."
        )
    if n_actions == n_rows >= _ENOUGH_ROWS:
        raise InputError(f"{subject} is different in every row; {_FIX}.")


def action_lists(
    log: RawLog, column: str, named: str | None, saved: str | None, *, one_row_each: bool
) -> tuple[pa.ChunkedArray | None, str | None]:
    """The column as a list of actions in each row, or None if it holds single actions.

    Also the separator: the one that the config names, else a model's, else the only one there is.
    """
    cells = log.cells[column]
    if pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type"):
        return cells, None
    text, separator = log.text(column), named
    if separator is None and one_row_each:
        if pc.any(pc.match_substring_regex(text, _LIST_START)).as_py():
            lists = [_literal(cell, log, row) for row, cell in enumerate(text.to_pylist())]
            return pa.chunked_array([cells_of(lists)]), None
        if not saved and is_action_list(column):
            separator = _only_separator(text, log, column)
    separator = separator or saved
    return None if separator is None else _split(text, separator), separator


def _split(text: pa.ChunkedArray, separator: str) -> pa.ChunkedArray:
    if pc.all(pc.match_substring_regex(text, _BRACKETED)).as_py():
        text = pc.replace_substring_regex(text, _BRACKETED, r"\1")
    if separator.isspace():
        return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(text))
    # A separator after the last action starts no other.
    text = pc.replace_substring_regex(text, rf"\Q{separator}\E\s*$", "")
    return pc.split_pattern(text, separator)


def unpack(log: RawLog, column: str, lists: pa.ChunkedArray) -> tuple[RawLog, np.ndarray]:
    """A log of the actions alone, and the row that each came from."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    log.refuse(lengths == 0, lambda _: f"no actions in {quoted(column)}; remove the row.")
    limits.check_events(int(lengths.sum()), log.source)
    rows = np.repeat(np.arange(len(log)), lengths)
    files = None if log.files is None else log.files.take(rows)
    cells = pa.table({column: pc.list_flatten(lists)})
    return RawLog(log.source, cells, log.rows[rows], log.unit, files), rows


def _only_separator(text: pa.ChunkedArray, log: RawLog, column: str) -> str | None:
    def occurs(mark: str) -> bool:
        return pc.any(pc.match_substring(text, mark)).as_py()

    found = list(filter(occurs, _SEPARATORS))
    if len(found) == 1:
        return found[0]
    if found or occurs(" "):
        raise InputError(
            f"{log.source}: the actions in {quoted(column)} could be separated by "
            f"{listed([*found, ' '])}; say which, as in \"dataset.action_separator=' '\"."
        )
    return None


def _literal(cell: str, log: RawLog, row: int) -> list:
    for parse in (json.loads, _python_literal):
        try:
            if isinstance(value := parse(cell), list | tuple) and ... not in value:
                return list(value)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
    raise InputError(
        f"{log.where(row)}: {quoted(cell)} is not a whole list of actions; "
        'write it as ["open", "grab"].'
    )


def _python_literal(cell: str) -> object:
    return ast.literal_eval(_ADJACENT_STRINGS.sub(", ", cell.strip()))
