"""Turns evidence into likelihoods that are as sure as they should be.

The plain product treats every step as fresh and every model as right. After k steps, here:

    sum_i = Σ_step Σ_source exp(a_source + b_source·log(1 + repeats) + d_action)·e
    tempered = log_softmax(sum · k^t · min(1, reach / k))
    tailed = −log(1 − s·tempered) / s                  (a heavy tail; the identity as s → 0)
    conflict = min_i Σ_step max(0, max_j u_j − u_i − margin), for the unigrams' evidence u
    likelihood = (1 − floor)·softmax(tailed / (1 + conflict)^g) + floor / N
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
WITNESS = SOURCES.index("unigram")  # says whether an intention does a thing at all
MARGIN = 2.5  # an action that is twelve times likelier under another intention contradicts one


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
    reach: Tensor  # held-out data has shown no sum of more steps, so a longer one is scaled to it
    softening: Tensor  # log g
    floor: Tensor  # for goals that are mixed and have not shown it yet

    @classmethod
    def plain(cls, n_actions: int) -> Self:
        """The product of the networks' evidence, as it is."""
        by_source = np.zeros((2, len(SOURCES)))
        by_source[0] = np.where(np.arange(len(SOURCES)) == NETWORK, 0, OFF)
        values = (by_source, np.zeros(n_actions), 0, OFF, 1, np.inf, OFF, 0)
        return cls(*(torch.tensor(value, dtype=torch.float64) for value in values))

    def log_likelihood(self, reading: Reading) -> Ragged:
        """Steps × intentions: the log likelihood of each sequence up to that step."""
        return reading.tokens.like(self.of_steps(Steps.of(reading)).numpy())

    def of_steps(self, steps: Steps) -> Tensor:
        weighed = self.weigh(steps.evidence, steps.actions, steps.repeats)

        def so_far(values: Tensor) -> Tensor:
            running = values.cumsum(0)
            return running - (running - values)[steps.first]

        return self.conclude(so_far(weighed), so_far(against(steps.evidence)), steps.seen)

    def weigh(self, evidence: Tensor, actions: Tensor, repeats: Tensor) -> Tensor:
        """Steps × intentions: what each step adds to the sums."""
        base, by_repetition = self.by_source
        log_weights = base + by_repetition * self._log(repeats + 1) + self.by_action[actions, None]
        return (log_weights.exp()[:, :, None] * evidence).sum(1)

    def conclude(self, sums: Tensor, contradictions: Tensor, seen: Tensor) -> Tensor:
        scale = (self.temperature * self._log(seen)).exp() * (self.reach.detach() / seen).clamp(
            max=1
        )[:, None]
        tempered, tail = (sums * scale).log_softmax(-1), self.tail.exp()
        tailed = -torch.log1p(-tail * tempered) / tail
        conflict = contradictions.amin(-1, keepdim=True)
        softened = (tailed / (1 + conflict) ** self.softening.exp()).log_softmax(-1)
        floor = self.floor.detach()
        return torch.logaddexp(softened + (1 - floor).log(), (floor / sums.shape[-1]).log())

    def _log(self, counts: Tensor) -> Tensor:
        return counts.clamp(min=1).minimum(self.horizon).log()[:, None]


def against(evidence: Tensor) -> Tensor:
    """Steps × intentions: how far each step contradicts each intention."""
    witness = evidence[:, WITNESS]
    return (witness.amax(-1, keepdim=True) - witness - MARGIN).clamp(min=0)
