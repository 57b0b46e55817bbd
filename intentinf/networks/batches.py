"""Sequences as padded batches."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from intentinf.data.ragged import Ragged

PADDING = -100  # the target that torch's cross-entropy ignores


class Batcher:
    """Every step of some sequences: the token that a network reads, and the action that follows."""

    def __init__(self, tokens: Ragged, n_actions: int) -> None:
        inputs = tokens.lagged(1, fill=n_actions)
        # One more step at the end is what all padding points to.
        self._inputs = np.append(inputs, n_actions)
        self._targets = np.append(tokens.values, PADDING)

    def batch(self, starts: np.ndarray, lengths: np.ndarray) -> tuple[Tensor, Tensor]:
        """Batch × time inputs and targets of these runs of steps, padded on the right."""
        places = np.arange(lengths.max())
        steps = np.where(places < lengths[:, None], starts[:, None] + places, -1)
        return torch.from_numpy(self._inputs[steps]), torch.from_numpy(self._targets[steps])


def by_length(lengths: np.ndarray, max_steps: int) -> Iterator[np.ndarray]:
    """Groups of non-empty sequences of like length, with at most `max_steps` steps when padded."""
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(order):
        size = max(1, max_steps // lengths[order[0]])
        yield order[:size]
        order = order[size:]
