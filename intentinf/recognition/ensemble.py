"""The trained networks, asked as one next-action model per intention."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from intentinf.data.ragged import Ragged
from intentinf.networks.batches import PADDING, Steps, by_length
from intentinf.networks.building import build_network
from intentinf.networks.interface import Network
from intentinf.networks.recurrent import LSTM
from intentinf.networks.shared import SharedLSTM
from intentinf.networks.stacked import StackedLSTM

_LOGITS_PER_BATCH = 400_000  # small enough to stay in the processor's cache


class Ensemble:
    """`networks[job][fold]`: a job per intention, or one shared. Folds' logits are averaged."""

    def __init__(
        self, networks: Sequence[Sequence[Network]], n_actions: int, n_intentions: int
    ) -> None:
        self.networks, self.n_actions, self.n_intentions = networks, n_actions, n_intentions
        self.module = nn.ModuleList(map(nn.ModuleList, networks)).eval().requires_grad_(False)

    @classmethod
    def untrained(
        cls,
        description: Mapping[str, Any],
        n_jobs: int,
        n_folds: int,
        n_actions: int,
        n_intentions: int,
    ) -> Self:
        with torch.random.fork_rng(devices=[]):
            networks = [
                [build_network(description, n_actions, n_intentions) for _ in range(n_folds)]
                for _ in range(n_jobs)
            ]
        return cls(networks, n_actions, n_intentions)

    def of_fold(self, fold: int) -> Self:
        return type(self)([[job[fold]] for job in self.networks], self.n_actions, self.n_intentions)

    def evidence(self, tokens: Ragged) -> np.ndarray:
        """Steps × intentions: the log probability of the action that was taken."""
        evidence = np.empty((len(tokens.values), self.n_intentions))
        for steps, inputs, targets in self._batches(tokens):
            scored, taken = targets != PADDING, targets.clamp(min=0)[..., None]
            for intention, log_p in enumerate(self._predict(inputs)):
                evidence[steps, intention] = log_p.gather(-1, taken)[..., 0][scored].numpy()
        return evidence

    def likeliest(self, tokens: Ragged, weights: np.ndarray) -> np.ndarray:
        """The action expected at each step, given steps × intentions weights."""
        likeliest = np.empty_like(tokens.values)
        for steps, inputs, targets in self._batches(tokens):
            mixture = sum(
                log_p[targets != PADDING].exp().numpy() * weights[steps, intention, None]
                for intention, log_p in enumerate(self._predict(inputs))
            )
            likeliest[steps] = np.argmax(mixture, axis=1)
        return likeliest

    @cached_property
    def start(self) -> tuple[np.ndarray, Any]:
        """What `step` gives before the first action."""
        return self.step(None, self.n_actions)

    def step(self, state: Any, action: int) -> tuple[np.ndarray, Any]:
        """Intentions × actions log probabilities of what follows, and the next state."""
        if self._stacked is not None:
            logits, state = self._stacked.step(state, action)
        else:
            token, states = torch.tensor(action), state or [None] * len(self._each)
            outputs, state = zip(
                *(each.step(own, token) for each, own in zip(self._each, states, strict=True)),
                strict=True,
            )
            logits = torch.stack(outputs).numpy()
        by_fold = logits.reshape(len(self.networks), len(self.networks[0]), -1)
        averaged = torch.from_numpy(by_fold.mean(axis=1).reshape(-1, self.n_actions))
        return averaged.log_softmax(-1).numpy(), state

    @cached_property
    def _each(self) -> list[Network]:
        return [network for job in self.networks for network in job]

    @cached_property
    def _stacked(self) -> StackedLSTM | None:
        is_lstm = type(self._each[0]) is LSTM
        return StackedLSTM(cast(list[LSTM], self._each)) if is_lstm else None

    def _batches(self, tokens: Ragged) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
        steps = Steps(tokens, self.n_actions, torch.device("cpu"))
        for group in by_length(tokens.lengths, _LOGITS_PER_BATCH // max(self.n_actions, 100)):
            yield tokens.steps_of(group), *steps.batch(tokens.offsets[group], tokens.lengths[group])

    def _predict(self, inputs: Tensor) -> Iterator[Tensor]:
        """For each intention in turn, batch × time × actions log probabilities."""
        for job in self.networks:
            for logits in zip(*(_logits(network, inputs) for network in job), strict=True):
                yield torch.stack(logits).mean(0).log_softmax(-1)


def _logits(network: Network, inputs: Tensor) -> Iterator[Tensor]:
    if isinstance(network, SharedLSTM):
        hidden, _ = network.read(inputs)
        yield from (network.head(hidden, index) for index in range(len(network.logit_shift)))
    else:
        yield network(inputs)
