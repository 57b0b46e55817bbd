"""Uncertain actions: what a recogniser took each step for."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

UNSEEN = -1
SUM_TOLERANCE = 0.03  # wide enough for a bfloat16 softmax, or for probabilities that were rounded
NO_DISTRIBUTION = "must lie from 0 to 1, and add up to above 0 and at most 1"


class Candidates(NamedTuple):
    """Steps × candidates, likeliest first. Whatever a row leaves to 1 is the chance of `UNSEEN`."""

    actions: np.ndarray
    chances: np.ndarray
    weights: np.ndarray  # for the evidence; see `against`

    @classmethod
    def of(cls, chances: "csr_array") -> Self:
        """From steps × actions probabilities. Of equally likely actions, the earlier leads."""
        cells, sizes = chances.tocoo(), np.diff(chances.indptr)
        order = np.lexsort((cells.col, -cells.data, cells.row))
        places = cells.row, np.arange(cells.nnz) - chances.indptr[cells.row]
        actions = np.full((len(sizes), sizes.max() + 1), UNSEEN, dtype=np.int16)
        padded = np.zeros(actions.shape, dtype=np.float32)
        actions[places], padded[places] = cells.col[order], cells.data[order]
        padded[:, -1] = (1 - padded.sum(1)).clip(min=0)
        padded /= padded.sum(1, keepdims=True)
        return cls(actions, padded, padded)

    @classmethod
    def certain(cls, actions: np.ndarray) -> Self:
        ones = np.ones((len(actions), 1), dtype=np.float32)
        return cls(actions[:, None], ones, ones)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        width = max(part.actions.shape[1] for part in parts)
        padded = [
            [np.pad(own, ((0, 0), (0, width - own.shape[1]))) for own in part] for part in parts
        ]
        return cls(*map(np.concatenate, zip(*padded, strict=True)))

    @property
    def are_certain(self) -> bool:
        return bool((self.chances[:, 0] == 1).all())

    def at(self, steps: np.ndarray) -> Self:
        return type(self)(*(part[steps] for part in self))

    def listed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The step, the action and the chance of every candidate that is a known action."""
        is_listed = (self.actions != UNSEEN) & (self.chances > 0)
        return (
            is_listed.nonzero()[0],
            self.actions[is_listed].astype(np.int64),
            self.chances[is_listed],
        )

    def totals(self, n_actions: int) -> np.ndarray:
        """How often each action is expected to have been taken."""
        return np.bincount(*self.listed()[1:], minlength=n_actions)

    def against(self, base_rates: np.ndarray) -> Self:
        """Weighed by chance over base rate, since a recogniser's answer already holds the latter.

        Σ weight · P(action | intention) is then the likelihood of what it saw, up to a factor.
        For `UNSEEN`, P and the base rate are both 1.
        """
        ratios = self.chances / np.append(base_rates, 1).astype(np.float32)[self.actions]
        return self._replace(weights=ratios / ratios.sum(1, keepdims=True))


def are_distributions(chances: "csr_array | np.ndarray") -> np.ndarray:
    """For each row, whether it is one, or the top of one."""
    sums = chances.sum(axis=1)
    return (sums > 0) & (sums <= 1 + SUM_TOLERANCE) & ((chances < 0).sum(axis=1) == 0)
