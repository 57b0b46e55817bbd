"""Results and configs as they may leave this machine: without ids, and without paths."""

import hashlib
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from intentinf.environment import PATH_KEYS
from intentinf.reporting.results import Results

_ID_COLUMNS = ("user", "sequence_id")
_ID_KEYS = ("dataset.test_users", "dataset.keep")


def stand_ins(table: pd.DataFrame) -> pd.DataFrame:
    """The key: a row of `column`, `id` and `stand_in` for each user and each sequence."""
    parts = []
    for column in _ID_COLUMNS:
        ids = sorted(set(table[column]) - {""})
        # Shuffled, since ids are often numbers in order. The same ids get the same stand-ins in
        # every variant, and only someone who has them all can repeat the shuffle.
        seed = int.from_bytes(hashlib.sha256(repr(ids).encode()).digest())
        numbers = np.random.default_rng(seed).permutation(len(ids)) + 1
        parts.append(pd.DataFrame({"column": column, "id": ids, "stand_in": numbers.astype(str)}))
    return pd.concat(parts, ignore_index=True)


def without_ids(results: Results) -> Results:
    table, draws = results.evidence.table, results.posteriors.draws
    key = stand_ins(table)
    numbers = {name: key[key["column"] == name].set_index("id")["stand_in"] for name in _ID_COLUMNS}
    table = table.assign(
        **{name: table[name].map(numbers[name]).fillna("") for name in _ID_COLUMNS}
    )
    if draws is not None:
        drawn = numbers["sequence_id"][draws["sequence"].to_numpy()]
        draws = draws.assign_coords(sequence=drawn.to_numpy(dtype=object))
    evidence = replace(results.evidence, table=table)
    if (pooled := results.posteriors.pooled) and pooled.column in numbers:
        groups = pooled.cells["group"].map(numbers[pooled.column])
        pooled = replace(pooled, cells=pooled.cells.assign(group=groups))
    posteriors = replace(results.posteriors, evidence=evidence, draws=draws, pooled=pooled)
    return replace(results, posteriors=posteriors)


def shareable(value: Any, *, ids: bool, key: str = "") -> Any:
    """A config with file names for paths and, unless `ids`, without values that may be ids."""
    if key in _ID_KEYS and value and not ids:
        return "withheld"
    if isinstance(value, dict):
        return {
            name: shareable(item, ids=ids, key=f"{key}.{name}".lstrip("."))
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [shareable(item, ids=ids, key=key) for item in value]
    if isinstance(value, str) and (key in PATH_KEYS or value.startswith(("/", "~/"))):
        return PurePath(value).name or value
    return value
