"""90% intervals over people, whose own sequences go together. They hold for a handful, too."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

_UPPER = 0.95
# A few errors cannot show how much one person's go together, so this much is assumed of so many.
_CORRELATION, _PSEUDO_ERRORS = 0.2, 3


class Difference(NamedTuple):
    mean: float
    low: float | None  # one person gives no interval
    high: float | None

    @property
    def sign(self) -> int:
        """0 unless the whole interval is on one side of 0."""
        return int((self.low or 0) > 0) - int((self.high or 0) < 0)


def difference(
    values: np.ndarray, people: np.ndarray, first: np.ndarray, second: np.ndarray
) -> Difference:
    """The mean under the first mask less that under the second, with a cluster-robust t interval.

    With the same people under both it is the paired one; with none in both, it has Welch's error.
    """
    mean, influence, sizes = 0.0, np.zeros(people.max() + 1), []
    for sign, chosen in ((1, first), (-1, second)):
        own, n_people = values[chosen], len(np.unique(people[chosen]))
        deviations = np.bincount(people[chosen], own - own.mean(), len(influence)) / len(own)
        mean += sign * float(own.mean())
        influence += sign * deviations * np.sqrt(n_people / max(1, n_people - 1))
        sizes.append(n_people)
    if min(sizes) < 2:
        return Difference(mean, None, None)
    reach = float(stdtrit(min(sizes) - 1, _UPPER) * np.linalg.norm(influence))
    return Difference(mean, mean - reach, mean + reach)


def paired_difference(first: np.ndarray, second: np.ndarray, people: np.ndarray) -> Difference:
    """Of two scores of the same sequences."""
    is_first = np.arange(2 * len(first)) < len(first)
    return difference(np.concatenate([first, second]), np.tile(people, 2), is_first, ~is_first)


def accuracy_band(
    credit: np.ndarray, cells: np.ndarray, people: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For the mean credit in each of the cells 0, 1, …: Wilson's interval, on as many independent
    answers as would vary as much as the people do."""
    n = np.bincount(cells)
    accuracy = np.bincount(cells, credit) / n
    member, pairs = pd.factorize(cells * (people.max() + 1) + people)
    cell = pairs // (people.max() + 1)
    n_people = np.bincount(cell)
    squares = np.bincount(cell, np.bincount(member, credit - accuracy[cells]) ** 2)
    variance = squares / n**2 * n_people / np.maximum(1, n_people - 1)
    spread = (accuracy * (1 - accuracy)).clip(min=0)
    assumed, doubt = n / (1 + _CORRELATION * (n / n_people - 1)), _PSEUDO_ERRORS / n
    worth = np.clip((spread + doubt) / (variance + doubt / assumed), n_people, n)
    weight = stdtrit(np.maximum(1, n_people - 1), _UPPER) ** 2 / np.where(n_people > 1, worth, 1)
    centre, reach = accuracy + weight / 2, np.sqrt(weight * spread + weight**2 / 4)
    return (centre - reach).clip(min=0) / (1 + weight), (centre + reach) / (1 + weight)
