"""What a source of evidence is, and what it is shown."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from intentinf.data.sequences import Sequences
from intentinf.networks.batches import CandidateTensors
from intentinf.networks.ngram import SizedByData
from intentinf.recognition.cues import latest


class Observation(NamedTuple):
    """One step of each of a batch of streams."""

    action: Tensor  # an index into the model's actions, or UNSEEN; the likeliest, if uncertain
    levels: Tensor  # streams × scales of the model's `Cues`; 0 for what is missing
    candidates: CandidateTensors | None = None  # where actions are uncertain

    @classmethod
    def at(cls, sequences: Sequences, steps: np.ndarray) -> Self:
        assert sequences.levels is not None
        return cls(
            torch.as_tensor(sequences.actions.values[steps]),
            torch.as_tensor(sequences.levels[steps]).long(),
            CandidateTensors.at(sequences.candidates, steps),
        )

    def log_likelihood(self, of_actions: Callable[[Tensor], Tensor]) -> Tensor:
        """Marginalised over the true action, given log probabilities of streams × K actions that
        have the streams on their first axis and those actions on their last."""
        if self.candidates is None:
            return of_actions(self.action[:, None])[..., 0]
        return self.candidates.marginal(of_actions(self.candidates.actions.clamp(min=0)))

    def expected(self, rows: Tensor) -> Tensor:
        """The mean of the true action's row. The last row is for UNSEEN."""
        if self.candidates is None:
            return rows[self.action].float()
        actions, chances, _ = self.candidates
        return embedding_bag(
            actions % len(rows), rows.float(), mode="sum", per_sample_weights=chances
        )

    def levels_over(self, earlier: Tensor) -> Tensor:
        """The levels, and the earlier ones where they are missing."""
        return torch.where(self.levels > 0, self.levels, earlier)


def latest_levels(sequences: Sequences) -> np.ndarray:
    """`Observation.levels_over` at every step."""
    return latest(np.asarray(sequences.levels), sequences)


def map_state(change: Callable[..., Any], *states: Any) -> Any:
    """Apply `change` to the arrays at each place of these states.

    A state is an array with a row for each stream, or a tuple of states.
    """
    if not isinstance(states[0], tuple):
        return change(*states)
    parts = [map_state(change, *part) for part in zip(*states, strict=True)]
    return getattr(type(states[0]), "_make", tuple)(parts)


def leaves(state: Any) -> list[Any]:
    """Its arrays, in the order of `map_state`."""
    return (
        [leaf for part in state for leaf in leaves(part)] if isinstance(state, tuple) else [state]
    )


class Source(SizedByData):
    """Gives a log likelihood for each intention at each step, from that step and those before it.

    It is built as `cls(n_actions, n_intentions, **options)`, keeps what it learns in buffers, and
    never sees an action that training lacked. Only `names`, `fit` and `step` are required. With an
    argument `cues` it gets the model's `Cues`, and may name its evidence on one `KIND:CUE`.
    """

    names: tuple[str, ...]  # one for each kind of evidence that it gives
    classifies = False  # whether its evidence is the change in log odds that weigh all steps so far

    def fit(self, sequences: Sequences) -> None:
        """Learn from `sequences.actions` and `sequences.labels`. It is called once."""
        raise NotImplementedError

    def start(self) -> Any:
        """The state of one stream before its first step: see `map_state`."""
        return ()

    def step(self, state: Any, observation: Observation) -> tuple[Tensor, Any]:
        """Streams × names × intentions, and the next state. The given one must stay as it is."""
        raise NotImplementedError

    def read(self, sequences: Sequences) -> np.ndarray:
        """Steps × names × intentions, as `step` gives them. Override it where that is faster."""
        order = np.argsort(-sequences.lengths, kind="stable")
        starts, lengths = sequences.actions.offsets[order], sequences.lengths[order]
        state = map_state(lambda part: part[[0] * len(order)], self.start())
        places, found = [], []
        for position in range(lengths[0]):
            going_on = slice(np.count_nonzero(lengths > position))
            places.append(starts[going_on] + position)
            state = map_state(itemgetter(going_on), state)
            evidence, state = self.step(state, Observation.at(sequences, places[-1]))
            found.append(evidence)
        return torch.cat(found).numpy()[np.argsort(np.concatenate(places))]
