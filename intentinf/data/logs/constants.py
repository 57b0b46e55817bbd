"""What holds for a whole sequence: its user, its intention, the user's own columns."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from intentinf.data.labels import clean, quoted
from intentinf.data.logs.categories import (
    categorical,
    from_texts,
    renamed,
    respelt,
    values,
    where,
)
from intentinf.data.logs.ordering import SHARED_ID
from intentinf.data.logs.raw import RawLog
from intentinf.data.sequences import own_names

_SAMPLE_ROWS = 10_000


def per_sequence(
    log: RawLog, ids: pd.Categorical, column: str, role: str, key: Callable[[str], str] = str
) -> pd.Categorical:
    """Each sequence's one value. It need not be repeated on every row."""
    cells = respelt(log.labels(column), key)
    chosen, differs = _first_values(cells, ids)
    log.refuse(
        differs,
        lambda row: (
            f"sequence {quoted(ids[row])} has two {role}s in {quoted(column)}, "
            f"{quoted(chosen[ids.codes[row]])} and {quoted(cells[row])}; {SHARED_ID}, "
            f"or set dataset.{role}_column to another column ('' for none)."
            + " To cut a stream where it changes, set dataset.cut=intention."
            * (role == "intention")
        ),
    )
    return chosen


def own_columns(log: RawLog, ids: pd.Categorical, used: Collection[str]) -> dict[str, np.ndarray]:
    """The other columns that have one value in each sequence, by name."""
    own: dict[str, np.ndarray] = {}
    for name in sorted(set(log.names) - set(used)):
        if (constant := if_constant(log.cells[name], ids)) is not None:
            own[name] = constant
    return dict(zip(own_names(own), own.values(), strict=True))


def if_constant(cells: pa.ChunkedArray, ids: pd.Categorical) -> np.ndarray | None:
    """Each sequence's value, if each has just one and some are filled in."""
    # Most columns that vary do so at once, so the top is tried before the whole.
    for rows in (slice(_SAMPLE_ROWS), slice(None)):
        try:
            texts = renamed(categorical(cells[rows]), clean)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None  # lists, images and the like
        chosen, differs = _first_values(texts, ids[rows])
        if differs.any():
            return None
    return np.asarray(chosen) if any(values(chosen)) else None


def _first_values(cells: pd.Categorical, ids: pd.Categorical) -> tuple[pd.Categorical, np.ndarray]:
    """Each sequence's first value that is not empty, and the rows that have another."""
    filled = where(cells, bool)
    rows = np.flatnonzero(filled)
    first = np.full(len(ids.categories), len(filled))
    np.minimum.at(first, ids.codes[rows], rows)
    codes = np.append(cells.codes, [len(cells.categories)])[first]
    chosen = from_texts(codes, [*values(cells), ""])
    return chosen, filled & (codes[ids.codes] != cells.codes)
