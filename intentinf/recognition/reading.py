"""What all the next-action models made of some sequences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from intentinf.data.ragged import Ragged
from intentinf.data.vocabulary import UNSEEN
from intentinf.recognition.config import SOURCES
from intentinf.recognition.counts import Counts
from intentinf.recognition.ensemble import Ensemble

NETWORK = SOURCES.index("network")
_LEAST_FIT = 1e-3


@dataclass(frozen=True, eq=False)
class Reading:
    """An action never seen in training is passed over: its evidence is 0 from every source."""

    tokens: Ragged
    evidence: np.ndarray  # steps × SOURCES × intentions log probabilities

    @classmethod
    def of(cls, tokens: Ragged, ensemble: Ensemble, counts: Counts) -> Self:
        is_known = counts.is_known[tokens.values]
        known = tokens.where(is_known)
        evidence = np.zeros((len(is_known), len(SOURCES), counts.n_intentions))
        evidence[is_known] = pool(
            ensemble.evidence(known),
            counts.evidence(known.lagged(1, fill=counts.n_actions), known.values),
        )
        return cls(tokens.like(np.where(is_known, tokens.values, UNSEEN)), evidence)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        evidence = np.concatenate([part.evidence for part in parts])
        return cls(Ragged.join([part.tokens for part in parts]), evidence)

    def take(self, indices: np.ndarray) -> Self:
        return type(self)(self.tokens.take(indices), self.evidence[self.tokens.steps_of(indices)])

    def misfit(self) -> Ragged:
        """After each step, the mean surprise of the intention that fits best."""
        is_known = self.tokens.values[:, None] != UNSEEN
        fit = np.log(np.where(is_known, predicted(self.evidence), predicted(None)))
        best = self.tokens.like(fit).cumsum().values.max(axis=1)
        return self.tokens.like(-best / (self.tokens.positions + 1))


def pool(network: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Steps × SOURCES × intentions."""
    return np.concatenate([network[:, None], counted], axis=1)


def predicted(evidence: np.ndarray | None) -> np.ndarray | float:
    """How well each intention foresaw a step, by all its sources; None is an unseen action."""
    return _LEAST_FIT if evidence is None else np.exp(evidence).mean(axis=-2) + _LEAST_FIT
