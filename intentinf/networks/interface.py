"""What a next-action network is."""

from typing import Any

import torch
from torch import Tensor, nn


class Network(nn.Module):
    """Predicts each action from those before it. Built as `cls(n_actions, **options)`.

    Actions are the tokens 0 … n_actions − 1, and token `n_actions` starts every sequence.
    Only `forward` is required. Set `context`, or override `step`, so that following a stream takes
    the same time at every action.
    """

    context: int | None = None  # how many of the latest tokens an output depends on

    def forward(self, tokens: Tensor) -> Tensor:
        """Batch × time tokens → batch × time × n_actions logits of the action after each."""
        raise NotImplementedError

    def step(self, state: Any, action: Tensor) -> tuple[Tensor, Any]:
        """The next logits and state after one more token. The first state is None."""
        tokens = action[None] if state is None else torch.cat([state, action[None]])
        if self.context is not None:
            tokens = tokens[-self.context :]
        return self(tokens[None])[0, -1], tokens
