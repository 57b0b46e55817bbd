"""The whole calibrated model as one pure, batched step."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from intentinf.recognition.pooling import (
    Pooled,
    Pooling,
    contradictions,
    foreseen,
    relative_to_best,
)
from intentinf.recognition.sources import Observation
from intentinf.recognition.sources.ensemble import Sources


class State(NamedTuple):
    """Running totals, so that no step costs more than the one before. A row for each stream."""

    sources: tuple[Any, ...]
    repeats: Tensor  # by action
    sums: Tensor  # by source and intention
    against: Tensor  # by intention, as is the next
    fit: Tensor
    n_steps: Tensor
    n_known: Tensor
    held: Tensor  # the levels of the features that stand for a whole sequence


class Outcome(NamedTuple):
    pooled: Pooled  # all steps so far
    weighed: Tensor  # what this step added to `State.sums`
    foreseen: Tensor  # streams × intentions, as is the next
    log_p: Tensor  # the networks' evidence


@dataclass(frozen=True, eq=False)
class Step:
    sources: Sources
    pooling: Pooling

    @cached_property
    def start(self) -> State:
        """The state of one stream before its first step."""
        networks = self.sources.networks
        zeros = torch.zeros(1, networks.n_intentions, dtype=torch.float64)
        repeats = torch.zeros(1, networks.n_actions, dtype=torch.int32)
        held = torch.zeros_like(networks.cues.cue_of_scale)[None]
        sums = zeros.repeat(1, len(self.sources.names), 1)
        count = repeats.sum(1)
        return State(self.sources.start(), repeats, sums, zeros, zeros, count, count, held)

    def log_next(self, state: State) -> Any:
        """Streams × intentions × actions: what the networks expect."""
        return self.sources.networks.expectation(state.sources[0])[0]

    def __call__(
        self, state: State, observation: Observation, *, all_known: bool = False
    ) -> tuple[Outcome, State]:
        """It never branches on a tensor's values. Saying that all actions are known saves work."""
        names, is_known = self.sources.names, self.sources.is_known[observation.action]
        held, cues = state.held, self.sources.cues
        if cues.each:
            observation = observation._replace(levels=observation.levels_over(held))
            held = observation.levels * cues.scales.is_held
        evidence, sources = self.sources.step(state.sources, observation, all_known=all_known)
        action, relative = observation.action.clamp(min=0), relative_to_best(evidence)
        earlier = state.repeats.gather(1, action[:, None])
        weighed = self.pooling.weigh(relative, action, earlier[:, 0])
        expected = foreseen(evidence, is_known, names)
        state = State(
            sources,
            state.repeats.scatter(1, action[:, None], earlier + is_known[:, None]),
            state.sums + weighed,
            state.against + contradictions(relative, names),
            state.fit + expected.log(),
            state.n_steps + 1,
            state.n_known + is_known,
            held,
        )
        pooled = self.pooling.conclude(state.sums, state.against, state.n_known)
        return Outcome(pooled, weighed, expected, evidence[:, 0]), state
