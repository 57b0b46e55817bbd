"""When each of many streams last changed its intention, and the model's state since then."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from intentinf.bayes.probability import posterior
from intentinf.recognition.pooling import Pooled
from intentinf.recognition.sources.interface import Observation, leaves, map_state
from intentinf.recognition.step import State, Step

_KEPT = 5


class Hypothesis(NamedTuple):
    weight: Any
    state: State
    pooled: Pooled


class Advanced(NamedTuple):
    """One stream after a step."""

    hypotheses: np.ndarray  # likeliest first
    origins: np.ndarray  # each one's place before the step; one more place is for a change
    weighed: np.ndarray  # hypotheses × sources × intentions
    log_p: np.ndarray  # the networks' evidence


class Hypotheses:
    """A stream's hypotheses are an array of NumPy records, so streams join and part by copying."""

    def __init__(self, step: Step) -> None:
        self.step, self._is_known = step, step.sources.is_known.numpy()
        levels = torch.zeros_like(step.start.held)
        with torch.inference_mode():
            outcome, later = step(step.start, Observation(torch.tensor([0]), levels))
        start = Hypothesis(np.ones(1), step.start, map_state(torch.zeros_like, outcome.pooled))
        self._is_tensor = map_state(lambda part: isinstance(part, Tensor), start)
        numbers = iter(range(len(leaves(start))))
        self.fields: Hypothesis = map_state(lambda _: str(next(numbers)), start)
        # A user's state may begin as whole numbers, and go on as fractions.
        pairs = zip(leaves(start), leaves(start._replace(state=later)), strict=True)
        kinds = [
            (np.result_type(*map(np.asarray, pair)), tuple(pair[0].shape[1:])) for pair in pairs
        ]
        self.dtype = np.dtype([(str(n), *kind) for n, kind in enumerate(kinds)], align=True)
        self.start = self._packed(start)

    def probability(self, hypotheses: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Hypotheses × intentions; all of a stream's add up to 1."""
        likelihood = hypotheses[self.fields.pooled.log_likelihood]
        return hypotheses[self.fields.weight][:, None] * posterior(likelihood, prior)

    def advance(
        self,
        streams: Sequence[np.ndarray],
        priors: np.ndarray,
        observation: Observation,
        switch_rate: float,
    ) -> tuple[list[Advanced], np.ndarray]:
        """Also streams × intentions probabilities. An unknown action is no moment to change at."""
        weight, n_steps = self.fields.weight, self.fields.state.n_steps
        may_change = np.zeros(len(streams), dtype=bool)
        if switch_rate:
            has_begun = np.array([own[n_steps][0] > 0 for own in streams])
            may_change = has_begun & self._is_known[observation.action.numpy()]
        sizes = np.array(list(map(len, streams))) + may_change
        starts, owners = sizes.cumsum() - sizes, np.arange(len(sizes)).repeat(sizes)
        before = np.empty(len(owners), self.dtype)
        for own, start in zip(streams, starts.tolist(), strict=True):
            before[start : start + len(own)] = own
        if may_change.any():
            before[weight] *= 1 - switch_rate
            changed = self.start.copy()
            changed[weight] = switch_rate
            before[(starts + sizes - 1)[may_change]] = changed
        if len(owners) > len(streams):
            observation, priors = observation.take(torch.from_numpy(owners)), priors[owners]

        with torch.inference_mode():
            outcome, state = self.step(self._unpacked(before), observation)
        weighed, log_p = outcome.weighed.numpy(), outcome.log_p.numpy()
        if len(owners) == len(streams):
            after = self._packed(Hypothesis(np.ones(len(owners)), state, outcome.pooled))
            order, probability = owners, self.probability(after, priors)
        else:
            weights = (self.probability(before, priors) * outcome.foreseen.numpy()).sum(axis=1)
            order = np.lexsort((-weights, owners))
            weights[order[np.arange(len(order)) - starts[owners] >= _KEPT]] = 0
            weights /= np.add.reduceat(weights, starts)[owners]
            after = self._packed(Hypothesis(weights, state, outcome.pooled))
            probability = np.add.reduceat(self.probability(after, priors), starts)
        advanced = []
        for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
            kept = order[start : start + min(size, _KEPT)]
            advanced.append(Advanced(after.take(kept), kept - start, weighed[kept], log_p[kept[0]]))
        return advanced, probability

    def _packed(self, hypotheses: Hypothesis) -> np.ndarray:
        records = np.zeros(len(hypotheses.weight), self.dtype)
        for name, part in zip(self.dtype.names or (), leaves(hypotheses), strict=True):
            records[name] = part.numpy() if isinstance(part, Tensor) else part
        return records

    def _unpacked(self, records: np.ndarray) -> State:
        return map_state(
            lambda name, is_tensor: torch.from_numpy(records[name]) if is_tensor else records[name],
            self.fields.state,
            self._is_tensor.state,
        )
