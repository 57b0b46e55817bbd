"""What a next-action network is, and how several follow a batch of streams together."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn


class Stream(Protocol):
    """A state is an array with a row for each stream, or a tuple of states."""

    def start(self) -> Any:
        """The state of one stream, before its start token."""

    def step(self, state: Any, tokens: Tensor) -> tuple[Tensor, Any]:
        """Networks × streams × intentions served × actions logits, and the next state."""


class Network(nn.Module):
    """Predicts each action from those before it. Built as `cls(n_actions, **options)`.

    Actions are the tokens 0 … n_actions − 1, and token `n_actions` starts every sequence.
    Only `forward` is required. Set `context`, or override `step`, so that following a stream takes
    the same time at every action.
    """

    context: int | None = None  # how many of the latest tokens an output depends on
    is_counted = False  # whether it is fitted by a method `count(tokens)`, and not by descent

    def forward(self, tokens: Tensor) -> Tensor:
        """Batch × time tokens → batch × time × n_actions logits of the action after each."""
        raise NotImplementedError

    def step(self, state: Any, action: Tensor) -> tuple[Tensor, Any]:
        """The next logits and state after one more token. The first state is None."""
        tokens = action[None] if state is None else torch.cat([state, action[None]])
        if self.context is not None:
            tokens = tokens[-self.context :]
        return self(tokens[None])[0, -1], tokens

    # A network that serves several intentions overrides the next two.

    def for_intentions(self, tokens: Tensor, intentions: Tensor) -> Tensor:
        """The logits of each sequence, given its intention."""
        return self(tokens)

    def for_each_intention(self, tokens: Tensor) -> Iterator[Tensor]:
        yield self(tokens)

    @classmethod
    def stream(cls, networks: Sequence[Self]) -> Stream:
        has_window = networks[0].context is not None and cls.step is Network.step
        return _Windows(networks) if has_window else _OwnSteps(networks)


class _Windows:
    """Reads each stream's latest tokens again. No output sees the padding to its right."""

    def __init__(self, networks: Sequence[Network]) -> None:
        self.networks, self.context = networks, networks[0].context or 0

    def start(self) -> tuple[Tensor, Tensor]:
        return torch.zeros(1, self.context, dtype=torch.int64), torch.zeros(1, 1, dtype=torch.int64)

    def step(self, state: tuple[Tensor, Tensor], tokens: Tensor) -> tuple[Tensor, Any]:
        window, length = state
        place = length.clamp(max=self.context - 1)
        window = torch.where(length > place, window.roll(-1, 1), window)
        window = window.scatter(1, place, tokens[:, None])
        latest = torch.arange(len(window))[:, None], place
        return torch.stack([each(window)[latest] for each in self.networks]), (window, place + 1)


class _OwnSteps:
    """Calls each network's `step`, a stream at a time, since its state may be any object."""

    def __init__(self, networks: Sequence[Network]) -> None:
        self.networks = networks

    def start(self) -> np.ndarray:
        return np.full((1, len(self.networks)), None)

    def step(self, state: np.ndarray, tokens: Tensor) -> tuple[Tensor, np.ndarray]:
        following, logits = np.empty_like(state), []
        for (row, index), own in np.ndenumerate(state):
            output, following[row, index] = self.networks[index].step(own, tokens[row])
            logits.append(output)
        return torch.stack(logits).view(*state.shape, 1, -1).transpose(0, 1), following
