"""Pools the sources' evidence into likelihoods that are as sure as they should be.

The plain product treats every step as fresh and every source as right. After k steps, here:

    sum_i = Σ_step Σ_source exp(a_source + b_source·log(1 + repeats) + d_action)·e
    tempered = log_softmax(sum · k^t · min(1, reach / k))
    tailed = −log(1 − s·tempered) / s                  (a heavy tail; the identity as s → 0)
    conflict = min_i Σ_step max(0, max_j u_j − u_i − margin), for the unigrams' evidence u
    likelihood = (1 − floor)·softmax(tailed / (1 + conflict)^g) + floor / N
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from intentinf.bayes.evidence import NETWORK, Evidence
from intentinf.data.ragged import Ragged
from intentinf.data.sequences import UNSEEN

OFF = -60.0  # the logarithm of a weight that is switched off
_MARGIN = 2.5  # an action that is twelve times likelier under another intention contradicts one
_MOST_AGAINST = 50.0  # so that a zero in a user's evidence can be weighed
_NEXT_ACTION_SOURCES = (NETWORK, "unigram", "bigram")
_LEAST_FIT = 1e-3


class Tally(NamedTuple):
    """What the pooling needs to know of each step of some sequences."""

    evidence: Tensor  # relative
    actions: Tensor
    repeats: Tensor  # how often the action came before
    against: Tensor  # the contradictions so far
    n_known: Tensor  # actions so far, this one included
    first: Tensor  # the first step of its sequence

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        # Without actions, all steps are taken for repeats of one.
        tokens = evidence.actions or evidence.steps.like(np.zeros_like(evidence.steps.owners))
        relative = relative_to_best(torch.tensor(evidence.steps.values))
        against = tokens.like(contradictions(relative, evidence.sources).numpy()).cumsum().values
        n_known = tokens.like((tokens.values != UNSEEN).astype(np.int64)).cumsum().values
        columns = (tokens.values, tokens.repeats(), against, n_known, tokens.offsets[tokens.owners])
        return cls(relative, *map(torch.tensor, columns))


class Pooling(NamedTuple):
    by_source: Tensor  # (a, b) × sources
    by_action: Tensor  # d
    temperature: Tensor  # t
    tail: Tensor  # log s
    horizon: Tensor  # the longest sequence fitted on; counts beyond it change no weight
    reach: Tensor  # held-out data has shown no sum of more steps, so a longer one is scaled to it
    softening: Tensor  # log g
    floor: Tensor  # for goals that are mixed and have not shown it yet

    @classmethod
    def plain(cls, n_sources: int, n_actions: int) -> Self:
        """The product of the networks' evidence, as it is."""
        by_source = np.zeros((2, n_sources))
        by_source[0, 1:] = OFF
        values = (by_source, np.zeros(n_actions), 0, OFF, 1, np.inf, OFF, 0)
        return cls(*(torch.tensor(value, dtype=torch.float64) for value in values))

    def log_likelihood(self, tally: Tally) -> Tensor:
        """Steps × intentions: the log likelihood of each sequence up to that step."""
        weighed = self.weigh(tally.evidence, tally.actions, tally.repeats)
        running = weighed.cumsum(0)
        sums = running - (running - weighed)[tally.first]
        return self.conclude(sums, tally.against, tally.n_known)

    def weigh(self, relative: Tensor, actions: Tensor, repeats: Tensor) -> Tensor:
        """Steps × intentions: what each step adds to the sums."""
        base, by_repetition = self.by_source
        log_weights = base + by_repetition * self._log(repeats + 1) + self.by_action[actions, None]
        return (log_weights.exp()[:, :, None] * relative).sum(1)

    def conclude(self, sums: Tensor, against: Tensor, n_known: Tensor) -> Tensor:
        within_reach = (self.reach.detach() / n_known).clamp(max=1)[:, None]
        scale = (self.temperature * self._log(n_known)).exp() * within_reach
        tempered, tail = (sums * scale).log_softmax(-1), self.tail.exp()
        conflict = against.amin(-1, keepdim=True)
        divisor = -tail * (1 + conflict) ** self.softening.exp()
        softened = (torch.log1p(-tail * tempered) / divisor).log_softmax(-1)
        floor = self.floor.detach()
        return torch.logaddexp(softened + (1 - floor).log(), (floor / sums.shape[-1]).log())

    def _log(self, counts: Tensor) -> Tensor:
        return counts.clamp(min=1).minimum(self.horizon).log()[:, None]


def relative_to_best(evidence: Tensor) -> Tensor:
    """Shifting a source's evidence for a step changes no likelihood."""
    return (evidence - evidence.amax(-1, keepdim=True)).clamp(min=-_MOST_AGAINST)


def contradictions(relative: Tensor, sources: Sequence[str]) -> Tensor:
    """Steps × intentions: how far each step is one that the intention does not take at all."""
    witness = sources.index("unigram" if "unigram" in sources else NETWORK)
    return (-_MARGIN - relative[:, witness]).clamp(min=0)


def foreseen(evidence: Tensor, is_known: Tensor, sources: Sequence[str]) -> Tensor:
    """Steps × intentions: how well each foresaw the action; hardly at all, if it is unseen."""
    chosen = [index for index, name in enumerate(sources) if name in _NEXT_ACTION_SOURCES]
    probability = torch.stack([evidence[:, index] for index in chosen]).exp().mean(0)
    return probability * is_known[:, None] + _LEAST_FIT


def misfit(evidence: Evidence) -> Ragged:
    """After each step, the mean surprise of the intention that fits best."""
    steps = evidence.steps
    tokens = evidence.actions.values if evidence.actions else steps.owners
    fit = foreseen(torch.tensor(steps.values), torch.tensor(tokens != UNSEEN), evidence.sources)
    return steps.like(-steps.like(fit.log().numpy()).cumsum().values.max(1) / (steps.positions + 1))
