"""Dropout whose masks belong to the steps, so that they are the same however steps are batched."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn

N_LOTS = 4099  # a lot is a row in a fixed table of noise
_BETWEEN_LAYERS = 1009

_lots: ContextVar[Iterator[Tensor]] = ContextVar("lots")


@cache
def noise(width: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).random((N_LOTS, width), dtype=np.float32))


@contextmanager
def with_lots(lots: Tensor) -> Iterator[None]:
    """Gives the batch × time lots of one forward pass to every `StepDropout` in it."""
    token = _lots.set((lots + shift) % N_LOTS for shift in count(0, _BETWEEN_LAYERS))
    try:
        yield
    finally:
        _lots.reset(token)


class StepDropout(nn.Dropout):
    """Of batch × time × width values. Outside `with_lots`, it is torch's."""

    def forward(self, values: Tensor) -> Tensor:
        lots = _lots.get(None)
        if lots is None or not (self.training and self.p):
            return super().forward(values)
        masks = _masks(values.shape[-1], self.p, values.device)
        return values * nn.functional.embedding(next(lots), masks)


@cache
def _masks(width: int, dropped: float, device: torch.device) -> Tensor:
    return ((noise(width) >= dropped) / (1 - dropped)).to(device)
