"""The order of the rows: by sequence, then by step or time, then as in the file.

Only a step number, a timestamp or a column that the user named may change the file's order.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from intentinf.data.labels import counted, listed, quoted
from intentinf.data.logs.columns import is_step_number, is_timestamp, may_be_step_number
from intentinf.data.logs.raw import RawLog
from intentinf.data.logs.times import OrderKeys, Unreadable, read_order
from intentinf.data.schema import Schema
from intentinf.errors import InputError

_OTHER_COLUMN = {
    "order": "or set dataset.order_column to another column ('' keeps the file's order)",
    "time": "or set dataset.time_column to another column ('' for none)",
}
SHARED_ID = "if these are two sequences, set dataset.sequence_column=[a,b] to tell them apart"


def sort_rows(
    log: RawLog, ids: pd.Categorical, schema: Schema, *, join_files: bool
) -> tuple[np.ndarray, OrderKeys | None, list[str]]:
    """The indices that sort the log, what it was sorted by, and notes for the user."""
    order = np.argsort(ids.codes, kind="stable")
    follows = np.diff(ids.codes[order]) == 0  # whether a sorted row's successor is its sequence's
    # With a row for each sequence there is nothing to order, whatever a `date` column holds.
    columns = schema.columns.get("order", ()) if follows.any() else ()

    def refuse(pairs: np.ndarray, cause: str) -> None:
        if pairs.any():
            row, other = order[pairs.argmax() + 1], order[pairs.argmax()]
            value = " ".join(log.take(np.array([row])).labels(name)[0] for name in columns)
            subject = f"{quoted(value)} in sequence" if columns else "sequence"
            raise InputError(
                f"{log.where(row)}: {subject} {quoted(ids[row])} "
                f"{cause.replace('{other}', log.where(other))}."
            )

    # Step numbers show whether an id goes on in another file: if it starts anew, they repeat.
    if log.files is not None and not (join_files or any(map(is_step_number, columns))):
        both_ways = (
            "if ids start anew in each file, set dataset.sequence_column="
            f"[{','.join(['file', *schema.columns.get('sequence', ())])}]; "
            "to join the files' rows, set dataset.join_files=true"
        )
        other_file = np.diff(log.files.codes[order]) != 0
        refuse(follows & other_file, f"is also at {{other}}; {both_ways}")
    if not columns:
        return order, None, []

    readings, notes = read_keys(log, columns, schema.day_first, "order"), []
    key, *other_keys = readings.keys
    falls = follows & _falls(key[order])
    if falls.any():
        is_doubtful = not (schema.order_was_named or _may_sort(columns[-1], readings))
        if is_doubtful and all((follows & _falls(other[order])).any() for other in other_keys):
            refuse(falls, _contradiction(columns))
        rows = np.arange(len(log))
        if _runs_backwards(key[order], ids.codes[order], follows):
            rows = rows[::-1]
        unsorted = counted(len(np.unique(ids.codes[order[1:][falls]])), "sequence")
        notes.append(f"Sorted by {listed(columns)}, which changed the order of {unsorted}.")
        order = rows[np.lexsort((key[rows], ids.codes[rows]))]
    for other_key in other_keys:
        refuse(follows & _falls(other_key[order]), readings.doubt)
    ordered = key[order]
    if readings.time_of_day:
        cause = "is over 12 hours after {other}, and may be before midnight; add the date"
        refuse(follows & (np.diff(ordered) > 12 * 3600), cause)
    ties = follows & (ordered[1:] == ordered[:-1])
    if may_be_step_number(columns[0]):
        refuse(ties, f"repeats the step at {{other}}; {SHARED_ID}, {_OTHER_COLUMN['order']}")
    if ties.any():
        tied = counted(ties.sum(), "action")
        notes.append(f"The file's order decides for {tied} at the same time as the one before.")
    return order, readings, notes


def _may_sort(column: str, readings: OrderKeys) -> bool:
    key = readings.keys[0]
    if is_step_number(column) and key.dtype.kind in "iuf":
        return not (key % 1).any()  # 1.10 may be the step after 1.9
    return readings.dated or (is_timestamp(column) and readings.plain_numbers)


def _contradiction(columns: Sequence[str]) -> str:
    named = columns[0] if len(columns) == 1 else f"[{','.join(columns)}]"
    return (
        f"is below the value at {{other}}, and {listed(columns)} is neither a step number nor a "
        "full date and time; set dataset.order_column='' to keep the file's order, or "
        f"dataset.order_column={named} to sort by it"
    )


def _runs_backwards(key: np.ndarray, owners: np.ndarray, follows: np.ndarray) -> bool:
    """Then equal times run backwards too. A few slips among equal times do not show it."""
    if (follows & (key[1:] > key[:-1])).any():
        return False
    falling = np.unique(owners[1:][follows & _falls(key)])
    return 2 * len(falling) > len(np.unique(owners[1:][follows]))


def _falls(key: np.ndarray) -> np.ndarray:
    return key[1:] < key[:-1]


def read_keys(log: RawLog, columns: Sequence[str], day_first: bool | None, role: str) -> OrderKeys:
    missing = f"no value in {listed(columns)}; fill it in, {_OTHER_COLUMN[role]}."
    cells = log.cells[columns[0]]
    if len(columns) == 1 and _is_ordered_type(cells.type):
        log.refuse(cells.is_null(nan_is_null=True).to_numpy(), lambda _: missing)
        return OrderKeys.of(cells.to_numpy())
    parts = [pc.utf8_trim_whitespace(log.text(name)) for name in columns]
    for part in parts:
        log.refuse(pc.equal(part, "").to_numpy(), lambda _: missing)

    def parsed(text: pa.ChunkedArray) -> OrderKeys:
        try:
            return read_order(text, day_first)
        except Unreadable as error:
            raise InputError(
                f"{log.where(error.row)}: {quoted(text[error.row].as_py())} in {listed(columns)} "
                f"{error}; correct it, {_OTHER_COLUMN[role]}."
            ) from error

    if len(parts) == 1:
        return parsed(parts[0])
    if len(parts) == 2 and ":" in parts[1][0].as_py():
        dates = pc.replace_substring_regex(parts[0], r"[ T]00:00:00(\.0+)?$", "")
        return parsed(pc.binary_join_element_wise(dates, parts[1], " "))
    if role == "time":
        raise InputError(f"{log.source}: {listed(columns)} are not a date and a time of day.")
    readings = list(map(parsed, parts))  # counters such as block and step; the first counts most
    doubt = next((reading.doubt for reading in readings if len(reading.keys) > 1), "")
    return OrderKeys([_ranks([r.keys[which] for r in readings]) for which in (0, -1)], doubt)


def _ranks(keys: list[np.ndarray]) -> np.ndarray:
    ranks = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        within = np.unique(key, return_inverse=True)[1]
        ranks = np.unique(ranks * len(key) + within, return_inverse=True)[1]
    return ranks


def _is_ordered_type(kind: pa.DataType) -> bool:
    types = pa.types
    tests = (types.is_integer, types.is_floating, types.is_timestamp, types.is_duration)
    return any(test(kind) for test in tests)
