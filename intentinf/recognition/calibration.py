"""Turns evidence into likelihoods that are as sure as they should be.

The plain product treats every step as fresh and every model as right. Here a step's evidence has
a weight, and the sum a temperature:

    sum_i = Σ_k Σ_source exp(a_source + b_source·log(1 + repeats) + d_action)·e
    tempered = log_softmax(sum · k^t)
    log likelihood = −log(1 − s·tempered) / s      (a heavy tail; the identity as s → 0)
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from intentinf.data.ragged import Ragged
from intentinf.data.vocabulary import UNSEEN
from intentinf.recognition.config import SOURCES
from intentinf.recognition.counts import repeats
from intentinf.recognition.reading import NETWORK, Reading

OFF = -60.0  # the logarithm of a weight that is switched off


class Steps(NamedTuple):
    """What the calibration needs to know of each step."""

    evidence: Tensor
    actions: Tensor
    repeats: Tensor  # how often the action came before
    seen: Tensor  # known actions so far, this one included
    first: Tensor  # the first step of its sequence

    @classmethod
    def of(cls, reading: Reading) -> Self:
        tokens = reading.tokens
        seen = tokens.like((tokens.values != UNSEEN).astype(np.int64)).cumsum().values
        # Centred evidence gives the same likelihoods, from running sums that stay small.
        evidence = reading.evidence - reading.evidence.mean(axis=-1, keepdims=True)
        columns = (evidence, tokens.values, repeats(tokens), seen, tokens.offsets[tokens.owners])
        return cls(*map(torch.as_tensor, columns))


class Calibration(NamedTuple):
    by_source: Tensor  # (a, b) × SOURCES
    by_action: Tensor  # d
    temperature: Tensor  # t
    tail: Tensor  # log s
    horizon: Tensor  # the longest sequence fitted on; counts beyond it change no weight

    @classmethod
    def plain(cls, n_actions: int) -> Self:
        """The product of the networks' evidence, as it is."""
        by_source = np.zeros((2, len(SOURCES)))
        by_source[0] = np.where(np.arange(len(SOURCES)) == NETWORK, 0, OFF)
        values = (by_source, np.zeros(n_actions), 0, OFF, 1)
        return cls(*(torch.tensor(value, dtype=torch.float64) for value in values))

    def log_likelihood(self, reading: Reading) -> Ragged:
        """Steps × intentions: the log likelihood of each sequence up to that step."""
        return reading.tokens.like(self.of_steps(Steps.of(reading)).numpy())

    def of_steps(self, steps: Steps) -> Tensor:
        weighed = self.weigh(steps.evidence, steps.actions, steps.repeats)
        running = weighed.cumsum(0)
        return self.conclude(running - (running - weighed)[steps.first], steps.seen)

    def weigh(self, evidence: Tensor, actions: Tensor, repeats: Tensor) -> Tensor:
        """Steps × intentions: what each step adds to the sums."""
        base, by_repetition = self.by_source
        log_weights = base + by_repetition * self._log(repeats + 1) + self.by_action[actions, None]
        return (log_weights.exp()[:, :, None] * evidence).sum(1)

    def conclude(self, sums: Tensor, seen: Tensor) -> Tensor:
        tempered = (sums * (self.temperature * self._log(seen)).exp()).log_softmax(-1)
        softening = self.tail.exp()
        return -torch.log1p(-softening * tempered) / softening

    def _log(self, counts: Tensor) -> Tensor:
        return counts.clamp(min=1).minimum(self.horizon).log()[:, None]
