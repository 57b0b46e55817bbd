"""Two counted next-action models per intention, whose evidence joins the networks'."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from intentinf.data.ragged import Ragged

_SMOOTHING = 2.0  # pseudo-counts: bigrams lean on unigrams, and those on all intentions together


@dataclass(frozen=True, eq=False)
class Counts:
    """How much each intention did each action after each other action, or at the start.

    Early and first-time actions count most, because the answer is open while they happen, and a
    loop should not speak louder than a choice.
    """

    cells: np.ndarray  # sorted flat indices into previous action × action × intention
    weights: np.ndarray
    n_actions: int
    n_intentions: int

    @classmethod
    def of(cls, tokens: Ragged, labels: np.ndarray, n_actions: int, n_intentions: int) -> Self:
        weights = 1 / ((1 + tokens.positions) * (1 + repeats(tokens)))
        pairs = tokens.lagged(1, fill=n_actions) * n_actions + tokens.values
        cells, inverse = np.unique(
            pairs * n_intentions + labels[tokens.owners], return_inverse=True
        )
        return cls(cells, np.bincount(inverse, weights), n_actions, n_intentions)

    @cached_property
    def is_known(self) -> np.ndarray:
        """Which tokens were counted. The last entry is for `UNSEEN`."""
        return np.append(self._totals(axis=1)[:-1].sum(axis=1) > 0, False)

    def evidence(self, previous: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Steps × (unigram, bigram) × intentions log probabilities of these actions."""
        first_cells = (previous * self.n_actions + actions) * self.n_intentions
        wanted = first_cells[:, None] + np.arange(self.n_intentions)
        found = np.minimum(np.searchsorted(self.cells, wanted), len(self.cells) - 1)
        together = np.where(self.cells[found] == wanted, self.weights[found], 0)
        unigram = self._unigram[actions]
        bigram = (together + _SMOOTHING * unigram) / (self._followed[previous] + _SMOOTHING)
        return np.log(np.stack([unigram, bigram], axis=1))

    @cached_property
    def _unigram(self) -> np.ndarray:
        done = self._totals(axis=1)[:-1]
        by_anyone = done.sum(axis=1, keepdims=True) + 0.5
        return (done + _SMOOTHING * by_anyone / by_anyone.sum()) / (done.sum(axis=0) + _SMOOTHING)

    @cached_property
    def _followed(self) -> np.ndarray:
        return self._totals(axis=0)

    def _totals(self, axis: int) -> np.ndarray:
        """Tokens × intentions: the weights by previous action (axis 0) or by action (axis 1)."""
        shape = (self.n_actions + 1, self.n_actions, self.n_intentions)
        indices = np.unravel_index(self.cells, shape)
        totals = np.zeros((self.n_actions + 1, self.n_intentions))
        np.add.at(totals, (indices[axis], indices[2]), self.weights)
        return totals


def repeats(tokens: Ragged) -> np.ndarray:
    """For each step, how often its action came earlier in its sequence."""
    order = np.lexsort([tokens.values, tokens.owners])
    begins = (np.diff(tokens.values[order], prepend=-2) != 0) | (tokens.positions == 0)
    steps = np.arange(len(order))
    counts = np.empty_like(steps)
    counts[order] = steps - np.maximum.accumulate(steps * begins)
    return counts
