"""Sequences as padded batches."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from intentinf.data.candidates import UNSEEN, Candidates
from intentinf.data.sequences import Sequences

PADDING = -100  # the target that torch's cross-entropy ignores


class CandidateTensors(NamedTuple):
    """`Candidates` as tensors."""

    actions: Tensor
    chances: Tensor
    weights: Tensor

    @classmethod
    def at(cls, candidates: Candidates | None, steps: np.ndarray) -> Self | None:
        if candidates is None:
            return None
        actions, chances, weights = map(torch.from_numpy, candidates.at(steps))
        return cls(actions.long(), chances, weights)

    def marginal(self, log_p: Tensor) -> Tensor:
        """Of steps × … × candidates log probabilities, the likelihood of what was seen."""
        shape = len(log_p), *[1] * (log_p.ndim - 2), -1
        known = torch.where(self.actions.view(shape) == UNSEEN, 0, log_p)
        return (known + self.weights.view(shape).log()).logsumexp(-1)


class Padded(NamedTuple):
    """Batch × time: what a network reads, and the action that follows. Padded on the right."""

    tokens: Tensor
    features: Tensor
    targets: Tensor
    scored: Tensor  # the flat places of the targets that are no padding; a mask would stall a GPU
    candidates: CandidateTensors | None  # of those targets

    def log_likelihood(self, log_p: Tensor) -> Tensor:
        """Of each target that is no padding, from batch × time × actions log probabilities."""
        if self.candidates is None:
            of_targets = log_p.gather(-1, self.targets.clamp(min=0)[..., None])
            return of_targets.flatten().index_select(0, self.scored)
        rows = log_p.flatten(0, 1).index_select(0, self.scored)
        return self.candidates.marginal(rows.gather(1, self.candidates.actions.clamp(min=0)))


class Batcher:
    """Of sequences whose actions and cues are encoded."""

    def __init__(self, sequences: Sequences, features_of: Callable[[Tensor], Tensor]) -> None:
        tokens, start = sequences.actions, len(sequences.action_names)
        assert sequences.levels is not None
        # One more step at the end is what all padding points to.
        self._tokens = np.append(tokens.lagged(1, fill=start), start)
        self._levels = np.pad(tokens.like(sequences.levels).lagged(1, fill=0), ((0, 1), (0, 0)))
        self._targets = np.append(tokens.values, PADDING)
        self._candidates, self._features_of = sequences.candidates, features_of

    def batch(self, starts: np.ndarray, lengths: np.ndarray, *, only_last: bool = False) -> Padded:
        """Of these runs of steps. Each step's action is a target, or only a run's last."""
        places, ends = np.arange(lengths.max()), lengths[:, None] - 1
        steps = np.where(places <= ends, starts[:, None] + places, -1)
        scored = np.where(places == ends, steps, -1) if only_last else steps
        return Padded(
            torch.from_numpy(self._tokens[steps]),
            self._features_of(torch.from_numpy(self._levels[steps]).long()),
            torch.from_numpy(self._targets[scored]),
            torch.from_numpy(np.flatnonzero(scored >= 0)),
            CandidateTensors.at(self._candidates, scored[scored >= 0]),
        )


def by_length(lengths: np.ndarray, max_steps: int) -> Iterator[np.ndarray]:
    """Groups of non-empty sequences of like length, with at most `max_steps` steps when padded."""
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(order):
        size = max(1, max_steps // lengths[order[0]])
        yield order[:size]
        order = order[size:]
