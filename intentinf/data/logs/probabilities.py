"""A recogniser's probabilities, from a column for each action or from one of JSON objects."""

import json
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from intentinf.data import limits
from intentinf.data.candidates import NO_DISTRIBUTION, Candidates, are_distributions
from intentinf.data.labels import action_key, caseless, clean, listed, quoted
from intentinf.data.logs.categories import from_texts, respelt, sorted_by, values
from intentinf.data.logs.columns import ProbabilityLayout
from intentinf.data.logs.features import read_numeric
from intentinf.data.logs.raw import RawLog
from intentinf.errors import InputError

_EXAMPLE = '{"open": 0.7, "grab": 0.3}'


def read_probabilities(
    log: RawLog, layout: ProbabilityLayout, *, case_sensitive: bool
) -> tuple[pd.Categorical, Candidates | None]:
    """Each row's likeliest action, and its candidates unless all rows are certain."""
    names, chances = (_from_columns if layout.actions else _from_objects)(log, layout)
    log.refuse(
        ~are_distributions(chances),
        lambda row: (
            f"the probabilities {NO_DISTRIBUTION}, but add up to {chances[[row]].sum():.3g}; apply "
            "softmax to logits, divide percentages by 100, and remove rows without any."
        ),
    )
    chances.eliminate_zeros()
    limits.check_cells(len(log), int(np.diff(chances.indptr).max()), log.source)
    key = partial(action_key, case_sensitive=case_sensitive)
    actions = sorted_by(respelt(from_texts(chances.indices, names), key), caseless)
    if len(actions.categories) > limits.MAX_ACTIONS:
        raise InputError(f"{log.source} has more actions than the limit of {limits.MAX_ACTIONS:,}.")
    shape = len(log), len(actions.categories)
    chances = sparse.csr_array((chances.data, actions.codes, chances.indptr), shape=shape)
    chances.sum_duplicates()
    candidates = Candidates.of(chances)
    likeliest = pd.Categorical.from_codes(candidates.actions[:, 0], values(actions))
    return likeliest, None if candidates.are_certain else candidates


def _from_columns(log: RawLog, layout: ProbabilityLayout) -> tuple[Sequence[str], sparse.csr_array]:
    numbers = (
        read_numeric(log, name, "give a probability", is_settled=True) for name in layout.actions
    )
    columns = [sparse.csc_array(np.nan_to_num(each)[:, None]) for each in numbers]
    return list(layout.actions.values()), sparse.hstack(columns).tocsr()


def _from_objects(log: RawLog, layout: ProbabilityLayout) -> tuple[Sequence[str], sparse.csr_array]:
    names: dict[str, int] = {}
    actions, chances, ends = [], [], [0]
    for row, cell in enumerate(log.text(layout.columns[0]).to_pylist()):
        try:
            for name, chance in json.loads(cell).items():
                actions.append(names.setdefault(name, len(names)))
                chances.append(float(chance))
        except (AttributeError, RecursionError, TypeError, ValueError):
            raise InputError(
                f"{log.where(row)}: {quoted(cell)} in {listed(layout.columns)} is no JSON object "
                f"of probabilities; write it as {_EXAMPLE}."
            ) from None
        ends.append(len(actions))
    shape = len(log), max(len(names), 1)
    return list(map(clean, names)), sparse.csr_array((chances, actions, ends), shape, np.float32)
