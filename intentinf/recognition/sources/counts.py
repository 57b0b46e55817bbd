"""Counts of actions, and of pairs of them, as a source."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from intentinf.data.sequences import Sequences
from intentinf.errors import InputError
from intentinf.networks.ngram import NGram
from intentinf.recognition.sources.interface import Observation, Source

_CELLS_PER_BATCH = 100_000  # steps × intentions
_SMOOTHING = 2.0  # pseudo-counts: bigrams lean on unigrams, and those on all intentions together


class Counts(Source):
    """How much each intention did each action, and at order 2 after each other action.

    Early and first-time actions count most, because the answer is open while they happen, and a
    loop should not speak louder than a choice.
    """

    anyone: Tensor

    def __init__(self, n_actions: int, n_intentions: int, order: int) -> None:
        super().__init__()
        if order not in (1, 2):
            raise InputError(f"The order of the counts is {order}; it must be 1 or 2.")
        self.names = ("unigram", "bigram")[:order]
        self.model = NGram(n_actions, order, _SMOOTHING)
        self._groups = torch.arange(n_intentions)[:, None] * self.model.group_size
        self.register_buffer("anyone", torch.zeros(n_actions))

    def fit(self, sequences: Sequences) -> None:
        tokens = sequences.actions
        weights = 1 / ((1 + tokens.positions) * (1 + tokens.repeats()))
        previous = tokens.lagged(1, fill=self.model.n_actions)
        steps, actions, chances = sequences.alternatives.listed()
        labels = sequences.labels[tokens.owners[steps]]
        self.tally(*map(torch.tensor, (previous[steps], actions, labels, weights[steps] * chances)))

    def tally(self, previous: Tensor, actions: Tensor, intentions: Tensor, weights: Tensor) -> None:
        contexts = self._contexts(previous) + self._groups[intentions]
        self.model.tally(contexts + actions[:, None], weights[:, None])
        done = torch.bincount(actions, weights, self.model.n_actions) + 0.5
        self.anyone = done / done.sum()

    def start(self) -> Tensor:
        """The state is the token before."""
        return torch.tensor([self.model.n_actions])

    def step(self, state: Tensor, observation: Observation) -> tuple[Tensor, Tensor]:
        def log_p(actions: Tensor) -> Tensor:
            if self._table is None:
                return self._log_p(state, actions)
            return self._table[state[:, None], actions].permute(0, 2, 3, 1)

        return observation.log_likelihood(log_p), observation.action

    def read(self, sequences: Sequences) -> np.ndarray:
        tokens, candidates = sequences.actions, sequences.alternatives.actions
        previous = tokens.lagged(1, fill=self.model.n_actions)
        # Steps of the same two certain actions have the same evidence.
        pairs = previous * self.model.base + tokens.values
        kinds = np.arange(len(pairs)) if sequences.candidates else pairs
        _, distinct, places = np.unique(kinds, return_index=True, return_inverse=True)
        n_batches = 1 + len(distinct) * len(self._groups) * candidates.shape[1] // _CELLS_PER_BATCH
        found = [
            self.step(torch.as_tensor(previous[steps]), Observation.at(sequences, steps))[0]
            for steps in np.array_split(distinct, min(n_batches, len(distinct)))
        ]
        return torch.cat(found).numpy()[places]

    def _contexts(self, previous: Tensor) -> Tensor:
        history = previous[..., None]
        return self.model.contexts(history) if self.model.order == 2 else 0 * history

    def _log_p(self, previous: Tensor, actions: Tensor) -> Tensor:
        """Streams × names × intentions × actions."""
        contexts = self._contexts(previous[:, None]) + self._groups
        actions = actions[:, None]
        by_order = self.model.probabilities(contexts[:, :, None], actions, self.anyone[actions])
        return torch.stack(by_order, dim=1).log()

    @cached_property
    def _table(self) -> Tensor | None:
        """Every answer, by token before and action, where they are few."""
        tokens = torch.arange(self.model.base)
        if len(tokens) ** 2 * len(self._groups) > _CELLS_PER_BATCH:
            return None
        log_p = self._log_p(tokens, tokens[:-1].expand(len(tokens), -1))
        return log_p.permute(0, 3, 1, 2).contiguous()
