"""Groups of sequences, such as a study's conditions, against each other."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from intentinf.data.labels import in_order
from intentinf.data.ragged import Ragged
from intentinf.evaluation.intervals import difference
from intentinf.evaluation.scores import credit

MOST_COMPARED = 8  # groups; more would make too many pairs


def settling(probability: Ragged, labels: np.ndarray) -> pd.DataFrame:
    """For each sequence, after how many actions its answer is right and stays right. One that ends
    wrong counts with its whole length."""
    is_wrong = credit(probability.values, labels[probability.owners]) < 1
    last_wrong = np.maximum.reduceat(
        (probability.positions + 1) * is_wrong, probability.offsets[:-1]
    )
    actions = np.minimum(last_wrong + 1, probability.lengths)
    return pd.DataFrame(
        {
            "ends_right": last_wrong < probability.lengths,
            "actions_until_right": actions,
            "fraction_until_right": actions / probability.lengths,
        },
        dtype=float,
    )


def differences(
    scores: pd.DataFrame, groups: np.ndarray, people: np.ndarray
) -> list[dict[str, Any]]:
    """For each pair of groups, the first's mean less the second's, in each column of `scores`."""
    names = in_order(set(groups))
    found = []
    for first, second in combinations(names if len(names) <= MOST_COMPARED else (), 2):
        masks = groups == first, groups == second
        in_both = len(np.intersect1d(*(people[mask] for mask in masks)))
        intervals = {
            str(name): difference(values.to_numpy(), people, *masks)._asdict()
            for name, values in scores.items()
        }
        found.append({"first": first, "second": second, "people_in_both": in_both, **intervals})
    return found
