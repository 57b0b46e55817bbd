"""What holds for a whole sequence: its user, its intention, the user's own columns."""

from collections.abc import Callable, Collection

import numpy as np
import pyarrow as pa

from intentinf.data.labels import caseless, clean
from intentinf.data.logs.coded import Coded, as_text
from intentinf.data.logs.ordering import SHARED_ID
from intentinf.data.logs.table import Table
from intentinf.data.wording import quoted

# The columns of a corpus, of the evidence and of posteriors.csv.
RESERVED = frozenset(
    {"sequence_id", "user", "split", "intention", "true_intention", "fraction", "n_observed"}
    | {"probability", "share_mean", "share_q05", "share_q95", "rhat", "ess_bulk", "ess_tail"}
)
_SAMPLE_ROWS = 10_000


def per_sequence(
    table: Table, ids: Coded, column: str, role: str, key: Callable[[str], str] = str
) -> Coded:
    """Each sequence's one value. It need not be repeated on every row."""
    values = table.coded(column).respelt(key)
    chosen, differs = _first_values(values, ids)
    table.refuse(
        differs,
        lambda row: (
            f"sequence {quoted(ids[row])} has two {role}s in {quoted(column)}, "
            f"{quoted(chosen[ids.codes[row]])} and {quoted(values[row])}; {SHARED_ID}, "
            f"or set dataset.{role}_column to another column ('' for none)."
        ),
    )
    return chosen


def own_columns(table: Table, ids: Coded, used: Collection[str]) -> dict[str, np.ndarray]:
    """The other columns that have one value in each sequence, by name."""
    own: dict[str, np.ndarray] = {}
    for name in sorted(set(table.names) - set(used)):
        if (values := if_constant(table.cells[name], ids)) is not None:
            while caseless(name) in RESERVED or name in own:
                name = f"own_{name}"
            own[name] = values
    return own


def if_constant(cells: pa.ChunkedArray, ids: Coded) -> np.ndarray | None:
    """Each sequence's value, if each has just one and some are filled in."""
    # Most columns that vary do so at once, so the top is tried before the whole.
    for rows in (slice(_SAMPLE_ROWS), slice(None)):
        try:
            values = Coded.of(as_text(cells[rows])).map(clean)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None  # lists, images and the like
        chosen, differs = _first_values(values, Coded(ids.codes[rows], ids.values))
        if differs.any():
            return None
    return chosen.to_numpy() if any(chosen.values) else None


def _first_values(values: Coded, ids: Coded) -> tuple[Coded, np.ndarray]:
    """Each sequence's first value that is not empty, and the rows that have another."""
    filled = values.where(bool)
    rows = np.flatnonzero(filled)
    first = np.full(len(ids.values), len(filled))
    np.minimum.at(first, ids.codes[rows], rows)
    codes = np.append(values.codes, [len(values.values)])[first]
    chosen = Coded(codes, [*values.values, ""]).map(str)
    return chosen, filled & (codes[ids.codes] != values.codes)
