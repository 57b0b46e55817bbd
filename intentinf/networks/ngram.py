"""A smoothed n-gram model, which is fitted by counting."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from intentinf.data.ragged import Ragged
from intentinf.errors import InputError
from intentinf.networks.interface import Network


class NGram(Network):
    """Each order's counts are shrunk towards the order below by `smoothing` pseudo-counts.

    The n-grams seen are kept as sorted numbers: their order, then a digit per token. All that
    share a context are therefore neighbours, and memory is linear in the data.
    """

    context: int
    grams: Tensor
    counts: Tensor

    def __init__(self, n_actions: int, order: int, smoothing: float) -> None:
        super().__init__()
        self.n_actions, self.order, self.smoothing = n_actions, order, smoothing
        self.base = n_actions + 1
        self.context = max(1, order - 1)
        if order * self.base**order >= 2**63:
            raise InputError(f"model.order={order} is too high for {n_actions} actions; lower it.")
        self.register_buffer("grams", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("counts", torch.zeros(0))

    def count(self, sequences: Ragged) -> None:
        earlier = [sequences.lagged(lag, fill=self.n_actions) for lag in range(1, self.order)]
        history = torch.as_tensor(np.array(earlier, dtype=np.int64))
        actions = torch.as_tensor(sequences.values)
        grams = self._contexts(history.reshape(-1, len(actions)).T) + actions[:, None]
        self.grams, counts = grams.unique(return_counts=True)
        self.counts = counts.float()

    def forward(self, tokens: Tensor) -> Tensor:
        padded = pad(tokens, (self.context - 1, 0), value=self.n_actions)
        history = padded.unfold(1, self.context, 1).flip(-1)[..., : self.order - 1]
        contexts, rows = self._contexts(history).unique(return_inverse=True)
        followers = self._followers(contexts)
        probability = torch.full((self.n_actions,), 1 / self.n_actions)
        for of_order in rows.unbind(-1):
            seen = followers[of_order]
            probability = (seen + self.smoothing * probability) / (
                seen.sum(-1, keepdim=True) + self.smoothing
            )
        return probability.log()

    def _contexts(self, history: Tensor) -> Tensor:
        """For tokens listed latest first, each order's lowest n-gram with that context."""
        digits = history * self.base ** torch.arange(1, self.order)
        return pad(digits.cumsum(-1), (1, 0)) + torch.arange(self.order) * self.base**self.order

    def _followers(self, contexts: Tensor) -> Tensor:
        """How often each action followed each of these contexts."""
        first, last = torch.searchsorted(self.grams, torch.stack([contexts, contexts + self.base]))
        sizes = last - first
        rows = torch.repeat_interleave(sizes)
        found = torch.arange(len(rows)) + (last - sizes.cumsum(0))[rows]
        followers = torch.zeros(len(contexts), self.n_actions)
        followers[rows, self.grams[found] % self.base] = self.counts[found]
        return followers

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        # The tables' size depends on the data, so make room before torch copies them in.
        self.grams = torch.empty_like(state_dict[f"{prefix}grams"])
        self.counts = torch.empty_like(state_dict[f"{prefix}counts"])
        super()._load_from_state_dict(state_dict, prefix, *args)
