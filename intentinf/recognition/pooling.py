"""Pools the sources' evidence into likelihoods that are as sure as they should be.

The plain product treats every step as fresh and every source as right. After k steps, here:

    sum = k^t_source · Σ_step exp(a_source + b_source·log(1 + repeats) + d_action)·e, by source
    tempered = log_softmax(min(1, reach / k) · Σ sum), over the sources that are no classifiers
    tailed = −log(1 − s·tempered) / s                  (a heavy tail; the identity as s → 0)
    classified = Σ sum, over the classifiers; these weigh their own steps, and have no b or d
    conflict = min_i Σ_step max(0, max_j u_j − u_i − margin), for the unigrams' evidence u
    likelihood = (1 − floor)·softmax((tailed + classified) / (1 + conflict)^g) + floor / N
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
CELLS_IN_CACHE = 200_000  # steps × sources × intentions; more at once take twice as long
_MARGIN = 2.5  # an action that is twelve times likelier under another intention contradicts one
_MOST_AGAINST = 50.0  # so that a zero in a user's evidence can be weighed
_NEXT_ACTION_SOURCES = (NETWORK, "unigram", "bigram")
_LEAST_FIT = 1e-3


class Kinds(NamedTuple):
    """What each source's evidence is."""

    classifies: np.ndarray
    cue: np.ndarray  # which of `cue_names` it is about, or -1 for the actions
    cue_names: tuple[str, ...] = ()

    @classmethod
    def of_actions(cls, n_sources: int) -> Self:
        return cls(np.zeros(n_sources, dtype=bool), np.full(n_sources, -1))


class Pooled(NamedTuple):
    log_likelihood: Tensor  # steps × intentions
    scale: Tensor  # steps × sources: what the sums were multiplied by
    tailed: Tensor  # steps × intentions


class Tally(NamedTuple):
    """What the pooling needs to know of each step of some sequences."""

    evidence: Tensor  # relative
    actions: Tensor
    repeats: Tensor  # how often the action came before
    # The rest is by answer. There is one after every step, unless `answers` says otherwise.
    against: Tensor  # the contradictions so far
    n_known: Tensor  # actions so far, this one included
    first: Tensor  # the first answer of its sequence
    answers: Tensor | None = None  # by step: the first answer that it counts in

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        # Without actions, all steps are taken for repeats of one.
        tokens = evidence.actions or evidence.steps.like(np.zeros_like(evidence.steps.owners))
        relative = relative_to_best(torch.tensor(evidence.steps.values))
        against = tokens.like(contradictions(relative, evidence.sources).numpy()).cumsum().values
        n_known = tokens.like((tokens.values != UNSEEN).astype(np.int64)).cumsum().values
        columns = (tokens.values, tokens.repeats(), against, n_known, tokens.offsets[tokens.owners])
        return cls(relative, *map(torch.tensor, columns))

    def after(self, steps: Tensor) -> Self:
        """With answers after these steps only, among which is each sequence's last."""
        answers = torch.searchsorted(steps, torch.arange(len(self.actions)))
        return self._replace(
            against=self.against[steps],
            n_known=self.n_known[steps],
            first=answers[self.first[steps]],
            answers=answers,
        )


class Pooling(NamedTuple):
    by_source: Tensor  # (a, b) × sources
    by_action: Tensor  # d
    temperature: Tensor  # t, by source
    tail: Tensor  # log s
    horizon: Tensor  # the longest sequence fitted on; counts beyond it change no weight
    reach: Tensor  # held-out data has shown no sum of more steps, so a longer one is scaled to it
    softening: Tensor  # log g
    floor: Tensor  # for goals that are mixed and have not shown it yet
    classifies: Tensor  # 1 or 0, by source

    @classmethod
    def plain(cls, n_sources: int, n_actions: int) -> Self:
        """The product of the networks' evidence, as it is."""
        by_source = np.zeros((2, n_sources))
        by_source[0, 1:] = OFF
        zeros = np.zeros(n_sources)
        values = (by_source, np.zeros(n_actions), zeros, OFF, 1, np.inf, OFF, 0, zeros)
        return cls(*(torch.tensor(value, dtype=torch.float64) for value in values))

    def without(self, sources: np.ndarray) -> Self:
        """With those under this mask switched off."""
        by_source = self.by_source.clone()
        by_source[0, torch.tensor(sources)] = OFF
        return self._replace(by_source=by_source)

    def cue_by_cue(self, tally: Tally, kinds: Kinds) -> np.ndarray:
        """Steps × (1 + cues) × intentions log likelihoods: without any cue's own evidence, and as
        that of each is added in turn."""
        poolings = (self.without(kinds.cue >= n) for n in range(1 + len(kinds.cue_names)))
        return torch.stack([each.log_likelihood(tally) for each in poolings], dim=1).numpy()

    def log_likelihood(self, tally: Tally) -> Tensor:
        """Answers × intentions: the log likelihood of each sequence so far."""
        weighed = self.weigh(tally.evidence, tally.actions, tally.repeats)
        if tally.answers is not None:
            blank = weighed.new_zeros(len(tally.first), *weighed.shape[1:])
            weighed = blank.index_add_(0, tally.answers, weighed)
        running = weighed.cumsum(0)
        sums = running - (running - weighed)[tally.first]
        return self.conclude(sums, tally.against, tally.n_known).log_likelihood

    def weigh(self, relative: Tensor, actions: Tensor, repeats: Tensor) -> Tensor:
        """Steps × sources × intentions: what each step adds to the sums."""
        base, by_repetition = self.by_source
        by_step = by_repetition * self._log(repeats + 1) + self.by_action[actions, None]
        return (base + by_step * (1 - self.classifies.detach())).exp()[:, :, None] * relative

    def conclude(self, sums: Tensor, against: Tensor, n_known: Tensor) -> Pooled:
        classifies, tail = self.classifies.detach(), self.tail.exp()
        within_reach = (self.reach.detach() / n_known).clamp(max=1)[:, None].maximum(classifies)
        scale = (self.temperature * self._log(n_known)).exp() * within_reach
        by_kind = scale[:, None] * torch.stack([1 - classifies, classifies])
        likelihoods, classified = (by_kind @ sums).unbind(1)
        tailed = torch.log1p(-tail * likelihoods.log_softmax(-1)) / -tail
        divisor = (1 + against.amin(-1, keepdim=True)) ** self.softening.exp()
        softened, floor = ((tailed + classified) / divisor).log_softmax(-1), self.floor.detach()
        floored = torch.logaddexp(softened + (1 - floor).log(), (floor / sums.shape[-1]).log())
        return Pooled(floored, scale, tailed)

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
