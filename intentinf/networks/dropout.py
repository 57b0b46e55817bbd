"""Dropout whose masks belong to the steps, so that they are the same however steps are batched."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn

N_DRAWS = 4099  # a draw is a row in a fixed table of noise
_BETWEEN_LAYERS = 1009

_draws: ContextVar[Iterator[Tensor]] = ContextVar("draws")


@cache
def noise(width: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).random((N_DRAWS, width), dtype=np.float32))


@contextmanager
def drawing(draws: Tensor) -> Iterator[None]:
    """Gives the batch × time draws of one forward pass to every `StepDropout` in it."""
    token = _draws.set((draws + shift) % N_DRAWS for shift in count(0, _BETWEEN_LAYERS))
    try:
        yield
    finally:
        _draws.reset(token)


class StepDropout(nn.Dropout):
    """Of batch × time × width values. Outside `drawing`, it is torch's."""

    def forward(self, values: Tensor) -> Tensor:
        draws = _draws.get(None)
        if draws is None or not (self.training and self.p):
            return super().forward(values)
        masks = _masks(values.shape[-1], self.p, values.device)
        return values * nn.functional.embedding(next(draws), masks)


@cache
def _masks(width: int, dropped: float, device: torch.device) -> Tensor:
    return ((noise(width) >= dropped) / (1 - dropped)).to(device)
