"""When each of many streams last changed its intention, and the model's state since then."""

import zlib
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from intentinf.bayes.probability import posterior
from intentinf.data.candidates import Candidates
from intentinf.networks.batches import CandidateTensors
from intentinf.recognition.cues import TIMING
from intentinf.recognition.lowering import Lowered
from intentinf.recognition.pooling import OFF, Pooled
from intentinf.recognition.sources.interface import Observation, leaves, map_state
from intentinf.recognition.step import State, Step
from intentinf.recognition.switching import Switching

_KEPT = 5


class Seen(NamedTuple):
    """An `Observation`, as NumPy arrays."""

    tokens: np.ndarray
    levels: np.ndarray
    candidates: Candidates | None


class Hypothesis(NamedTuple):
    state: State
    pooled: Pooled
    weight: Any
    tilt: Any  # by intention: what a learnt `Switching` adds to its log prior
    latest: Any  # known action


class Advanced(NamedTuple):
    """Some streams after a step. Each has its own rows of the arrays, likeliest first."""

    rows: Sequence[Any]
    origins: Sequence[np.ndarray | None]  # those rows' places before it; one more is for a change
    hypotheses: Sequence[np.ndarray]  # by stream
    joint: np.ndarray  # rows × intentions; all of a stream's add up to 1
    weighed: np.ndarray  # rows × sources × intentions
    log_p: np.ndarray  # the networks' evidence
    probability: np.ndarray  # streams × intentions


class Hypotheses:
    """A stream's hypotheses are an array of NumPy records, so streams join and part by copying."""

    def __init__(self, step: Step) -> None:
        self.step, self.is_known = step, step.sources.is_known.numpy()
        self._softens = bool(step.pooling.softening > OFF / 2)
        levels = torch.zeros_like(step.start.held)
        with torch.inference_mode():
            outcome, later = step(step.start, Observation(torch.tensor([0]), levels))
        pooled = map_state(torch.zeros_like, outcome.pooled)
        start = Hypothesis(step.start, pooled, np.ones(1), pooled.log_likelihood, np.zeros(1, int))
        numbers = iter(range(len(leaves(start))))
        self.fields: Hypothesis = map_state(lambda _: str(next(numbers)), start)
        self._state_fields = leaves(self.fields.state)
        # A user's state may begin as whole numbers, and go on as fractions.
        pairs = zip(leaves(start), leaves(start._replace(state=later)), strict=True)
        kinds = [
            (np.result_type(*map(np.asarray, pair)), tuple(pair[0].shape[1:])) for pair in pairs
        ]
        self.dtype = np.dtype([(str(n), *kind) for n, kind in enumerate(kinds)], align=True)
        self.layout = zlib.crc32(str(self.dtype).encode())
        # NumPy copies records field by field, which takes ten times as long as copying bytes.
        self._whole = self.dtype if self.dtype.hasobject else np.dtype(("V", self.dtype.itemsize))
        self.start = self._packed(list(map(np.asarray, leaves(start))))
        lowered = partial(Lowered, may_record=step.sources.are_built_in)
        self._steps = [lowered(partial(self._flat_step, known)) for known in (False, True)]
        self._log_next = lowered(self._flat_log_next)

    def joint(self, hypotheses: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Hypotheses × intentions; all of a stream's add up to 1."""
        likelihood = hypotheses[self.fields.pooled.log_likelihood] + hypotheses[self.fields.tilt]
        return hypotheses[self.fields.weight][:, None] * posterior(likelihood, prior)

    def log_next(self, hypotheses: np.ndarray) -> np.ndarray:
        """Hypotheses × intentions × actions: what the networks expect."""
        if self.step.sources.networks.looks_ahead:  # so it only picks a field
            return hypotheses[self.step.log_next(self.fields.state)]
        return self._log_next(*[hypotheses[name] for name in self._state_fields])[0]

    def advance(
        self,
        streams: Sequence[np.ndarray],
        priors: np.ndarray,
        seen: Seen,
        switching: float | Switching,
    ) -> Advanced:
        if switching:
            return self._advance_or_change(streams, priors, seen, switching)
        before = streams[0] if len(streams) == 1 else self._joined(streams, len(streams))
        after, weighed, _, log_p = self._stepped(before, seen)
        joint = posterior(after[self.fields.pooled.log_likelihood], priors)
        rows = [slice(row, row + 1) for row in range(len(streams))]
        parted = [after] if len(streams) == 1 else self._parted(after, rows)
        return Advanced(rows, [None] * len(rows), parted, joint, weighed, log_p, joint)

    def _advance_or_change(
        self,
        streams: Sequence[np.ndarray],
        priors: np.ndarray,
        seen: Seen,
        switching: float | Switching,
    ) -> Advanced:
        """An unknown action is no moment to change at."""
        weight, n_steps = self.fields.weight, self.fields.state.n_steps
        may_change = self.is_known[seen.tokens] & [own[n_steps][0] > 0 for own in streams]
        sizes = may_change + list(map(len, streams))
        starts, owners = sizes.cumsum() - sizes, np.arange(len(sizes)).repeat(sizes)
        each = zip(streams, may_change.tolist(), strict=True)
        parts = [part for own, may in each for part in [own, self.start][: 1 + may]]
        before, priors = self._joined(parts, len(owners)), priors[owners]
        changes, cues = (starts + sizes - 1)[may_change], self.step.sources.cues
        if isinstance(switching, Switching):
            before[weight][changes] = 0
            rates = switching.rates(cues.timing_of(seen.levels)[owners], before[self.fields.latest])
            rates *= may_change[owners, None]
            ending = self.joint(before, priors) * rates
            ended = np.add.reduceat(ending, starts)[may_change]
            before[weight] -= ending.sum(axis=1)
            before[weight][changes] = ended.sum(axis=1)
            before[self.fields.tilt] += np.log1p(-rates)
            before[self.fields.tilt][changes] = np.log(ended @ switching.successors)
        else:
            before[weight] *= 1 - switching
            before[weight][changes] = switching
        levels = seen.levels[owners]
        if TIMING in cues.names:
            levels[changes, 0] = 0  # as at any first step in training
        candidates = seen.candidates and seen.candidates.at(owners)
        after, weighed, foreseen, log_p = self._stepped(
            before, Seen(seen.tokens[owners], levels, candidates)
        )

        weights = (self.joint(before, priors) * foreseen).sum(axis=1)
        if self._softens:
            # Softened, a hypothesis that contradicts every intention would never have to yield.
            then, now = (each[self.fields.state.against].min(axis=1) for each in (before, after))
            weights *= np.exp(then - now)
        order = np.lexsort((-weights, owners))
        weights[order[np.arange(len(order)) - starts[owners] >= _KEPT]] = 0
        after[weight] = weights / np.add.reduceat(weights, starts)[owners]
        joint, ends = self.joint(after, priors), starts + np.minimum(sizes, _KEPT)
        rows = [order[start:end] for start, end in zip(starts, ends, strict=True)]
        origins = [own - start for own, start in zip(rows, starts, strict=True)]
        parted, probability = self._parted(after, rows), np.add.reduceat(joint, starts)
        return Advanced(rows, origins, parted, joint, weighed, log_p, probability)

    def _stepped(self, before: np.ndarray, seen: Seen) -> tuple[np.ndarray, ...]:
        """The records after the step, and the last three fields of its `Outcome`."""
        step = self._steps[bool(self.is_known[seen.tokens].all())]
        state = [before[name] for name in self._state_fields]
        *after, weighed, foreseen, log_p = step(*state, *seen[:2], *(seen.candidates or ()))
        latest = np.where(self.is_known[seen.tokens], seen.tokens, before[self.fields.latest])
        return self._packed([*after, 1, before[self.fields.tilt], latest]), weighed, foreseen, log_p

    def _flat_step(self, all_known: bool, *parts: Any) -> list[Any]:
        action, levels, *options = parts[len(self._state_fields) :]
        candidates = CandidateTensors(options[0].long(), *options[1:]) if options else None
        observation = Observation(action, levels, candidates)
        outcome, state = self.step(self._state(parts), observation, all_known=all_known)
        return leaves((state, outcome))

    def _flat_log_next(self, *parts: Any) -> list[Tensor]:
        return [self.step.log_next(self._state(parts))]

    def _state(self, parts: Sequence[Any]) -> State:
        return map_state(lambda name: parts[int(name)], self.fields.state)

    def _packed(self, parts: Sequence[Any]) -> np.ndarray:
        records = np.zeros(len(parts[0]), self.dtype)
        for name, part in zip(self.dtype.names or (), parts, strict=True):
            records[name] = part
        return records

    def _joined(self, parts: Sequence[np.ndarray], size: int) -> np.ndarray:
        """`np.concatenate` would compare the fields of every part."""
        records, start = np.empty(size, self._whole), 0
        for part in parts:
            records[start : (start := start + len(part))] = part.view(self._whole)
        return records.view(self.dtype)

    def _parted(self, records: np.ndarray, rows: Sequence[Any]) -> list[np.ndarray]:
        whole = records.view(self._whole)
        return [whole[own].copy().view(self.dtype) for own in rows]
