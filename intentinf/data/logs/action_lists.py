"""Logs that keep all of a sequence's actions in one cell."""

import ast
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from intentinf.data import limits
from intentinf.data.logs.columns import is_action_list
from intentinf.data.logs.records import cells_of
from intentinf.data.logs.table import Table
from intentinf.data.wording import listed, quoted
from intentinf.errors import InputError

_SEPARATORS = (",", ";", "|", "->", "→", " > ")
_LIST_START = r"""^\s*[\[(]\s*(\{?["']|\]|-?\d+\s*,)"""
_BRACKETED = r"^\s*[\[({<]([^\[\](){}<>]*)[\])}>]\s*$"
# NumPy prints a list without commas, and Python would read its strings as one.
_ADJACENT_STRINGS = re.compile(r"""(?<=['"])\s+(?=['"])""")


def action_lists(
    table: Table, column: str, named: str | None, saved: str | None, *, one_row_each: bool
) -> tuple[pa.ChunkedArray | None, str | None]:
    """The column as a list of actions in each row, or None if it holds single actions.

    Also the separator: the one that the config names, else a model's, else the only one there is.
    """
    cells = table.cells[column]
    if pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type"):
        return cells, None
    text, separator = table.text(column), named
    if separator is None and one_row_each:
        if pc.any(pc.match_substring_regex(text, _LIST_START)).as_py():
            values = [_literal(cell, table, row) for row, cell in enumerate(text.to_pylist())]
            return pa.chunked_array([cells_of(values)]), None
        if not saved and is_action_list(column):
            separator = _only_separator(text, table, column)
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


def unpack(table: Table, column: str, lists: pa.ChunkedArray) -> tuple[Table, np.ndarray]:
    """A table of the actions alone, and the row that each came from."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    table.refuse(lengths == 0, lambda _: f"no actions in {quoted(column)}; remove the row.")
    limits.check_events(int(lengths.sum()), table.source)
    rows = np.repeat(np.arange(len(table)), lengths)
    files = None if table.files is None else table.files.take(rows)
    cells = pa.table({column: pc.list_flatten(lists)})
    return Table(table.source, cells, table.rows[rows], table.unit, files), rows


def _only_separator(text: pa.ChunkedArray, table: Table, column: str) -> str | None:
    def occurs(mark: str) -> bool:
        return pc.any(pc.match_substring(text, mark)).as_py()

    found = list(filter(occurs, _SEPARATORS))
    if len(found) == 1:
        return found[0]
    if found or occurs(" "):
        raise InputError(
            f"{table.source}: the actions in {quoted(column)} could be separated by "
            f"{listed([*found, ' '])}; say which, as in \"dataset.action_separator=' '\"."
        )
    return None


def _literal(cell: str, table: Table, row: int) -> list:
    for parse in (json.loads, _python_literal):
        try:
            if isinstance(value := parse(cell), list | tuple) and ... not in value:
                return list(value)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
    raise InputError(
        f"{table.where(row)}: {quoted(cell)} is not a whole list of actions; "
        'write it as ["open", "grab"].'
    )


def _python_literal(cell: str) -> object:
    return ast.literal_eval(_ADJACENT_STRINGS.sub(", ", cell.strip()))
