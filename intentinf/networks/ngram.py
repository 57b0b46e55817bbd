"""A smoothed n-gram model, which is fitted by counting."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from intentinf.data.ragged import Ragged
from intentinf.data.sequences import Sequences
from intentinf.errors import InputError
from intentinf.networks.interface import Network, Stream


class SizedByData(nn.Module):
    """A module whose buffers take the size of those that it loads."""

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        for name, _ in list(self.named_buffers(recurse=False)):
            if prefix + name in state_dict:
                setattr(self, name, torch.empty_like(state_dict[prefix + name]))
        super()._load_from_state_dict(state_dict, prefix, *args)


class NGram(SizedByData, Network):
    """Each order's counts are shrunk towards the order below by `smoothing` pseudo-counts.

    The n-grams seen are kept as sorted numbers: their group, their order, then a digit per token.
    All that share a context are therefore neighbours, and memory is linear in the data.
    """

    is_counted = True
    context: int
    grams: Tensor
    counts: Tensor

    def __init__(self, n_actions: int, order: int, smoothing: float) -> None:
        super().__init__()
        self.n_actions, self.order, self.smoothing = n_actions, order, smoothing
        self.base = n_actions + 1
        self.context = max(1, order - 1)
        self.group_size = order * self.base**order
        if self.group_size >= 2**63:
            raise InputError(f"model.order={order} is too high for {n_actions} actions; lower it.")
        digits = self.base ** torch.arange(1, order)
        self._digits = digits[:, None].expand(-1, order).triu(1)  # by lag and order
        self._orders = torch.arange(order) * self.base**order
        self.register_buffer("grams", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("counts", torch.zeros(0))

    def contexts(self, history: Tensor) -> Tensor:
        """For tokens listed latest first, each order's lowest n-gram with that context."""
        return (history[..., None] * self._digits).sum(-2) + self._orders

    def grams_of(self, tokens: Ragged) -> Tensor:
        """Steps × orders: the n-grams that end at each step."""
        history = np.empty((len(tokens.values), self.order - 1), dtype=np.int64)
        for lag in range(1, self.order):
            history[:, lag - 1] = tokens.lagged(lag, fill=self.n_actions)
        return self.contexts(torch.as_tensor(history)) + torch.tensor(tokens.values)[:, None]

    def count(self, sequences: Sequences) -> None:
        tokens, (steps, actions, chances) = sequences.actions, sequences.alternatives.listed()
        grams = self.grams_of(tokens)[steps] + torch.tensor(actions - tokens.values[steps])[:, None]
        self.tally(grams, torch.tensor(chances).double()[:, None])

    def tally(self, grams: Tensor, weights: Tensor) -> None:
        self.grams, places = grams.unique(return_inverse=True)
        self.counts = torch.bincount(places.flatten(), weights.expand_as(grams).flatten())

    def forward(self, tokens: Tensor) -> Tensor:
        padded = pad(tokens, (self.context - 1, 0), value=self.n_actions)
        history = padded.unfold(1, self.context, 1).flip(-1)[..., : self.order - 1]
        contexts, rows = self.contexts(history).unique(return_inverse=True)
        followers = self._followers(contexts)
        seen = (followers[of_order] for of_order in rows.unbind(-1))
        counts = ((each, each.sum(-1, keepdim=True)) for each in seen)
        *_, probability = self._smoothed(counts, 1 / self.n_actions)
        return probability.log()

    def probabilities(self, contexts: Tensor, actions: Tensor, unsmoothed: Tensor) -> list[Tensor]:
        """Of single actions, by each order in turn. The lowest is shrunk towards `unsmoothed`."""
        # Where the n-gram and its context begin, and where they end.
        edges = actions[..., None, None] * torch.tensor([1, 0, 1, 0]) + torch.tensor(
            [0, 0, 1, self.base]
        )
        below = self._counted_below(contexts[..., None] + edges)
        found = below[..., 2:] - below[..., :2]
        counts = ((found[..., order, 0], found[..., order, 1]) for order in range(self.order))
        return list(self._smoothed(counts, unsmoothed))

    def distributions(self, contexts: Tensor) -> Tensor:
        """Of all actions after these contexts, by the highest order."""
        seen = self._counted_below(contexts[..., None] + torch.arange(self.base)).diff().unbind(-2)
        counts = ((each, each.sum(-1, keepdim=True)) for each in seen)
        *_, probability = self._smoothed(counts, 1 / self.n_actions)
        return probability

    @classmethod
    def stream(cls, networks: Sequence[Self]) -> Stream:
        fits = cls is NGram and len(networks) * networks[0].group_size < 2**63
        return _Groups(networks) if fits else super().stream(networks)

    def _counted_below(self, grams: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            return self._running_total[torch.searchsorted(self.grams, grams)]
        # ONNX has no such search, so here it is by halves.
        place, size = torch.zeros_like(grams), len(self.grams)
        for bit in reversed(range(size.bit_length())):
            further = (place + 2**bit).clamp(max=size)
            place = torch.where(self.grams[further - 1] < grams, further, place)
        return self._running_total[place]

    def _smoothed(self, counts: Iterable[tuple[Tensor, Tensor]], lower: Any) -> Iterator[Tensor]:
        for seen, total in counts:
            yield (lower := (seen + self.smoothing * lower) / (total + self.smoothing))

    @cached_property
    def _running_total(self) -> Tensor:
        return pad(self.counts.double().cumsum(0), (1, 0))

    def _followers(self, contexts: Tensor) -> Tensor:
        """How often each action followed each of these contexts."""
        first, last = torch.searchsorted(self.grams, torch.stack([contexts, contexts + self.base]))
        sizes = last - first
        rows = torch.repeat_interleave(sizes)
        found = torch.arange(len(rows)) + (last - sizes.cumsum(0))[rows]
        followers = torch.zeros(len(contexts), self.n_actions)
        followers[rows, self.grams[found] % self.base] = self.counts[found].float()
        return followers


class _Groups(Stream):
    """Several models as the groups of one, so that one search serves them all."""

    def __init__(self, networks: Sequence[NGram]) -> None:
        first = networks[0]
        self.model = NGram(first.n_actions, first.order, first.smoothing)
        self.groups = torch.arange(len(networks)) * first.group_size
        self.model.grams = torch.cat(
            [own.grams + at for own, at in zip(networks, self.groups, strict=True)]
        )
        self.model.counts = torch.cat([own.counts for own in networks])

    def start(self, n_features: int) -> Tensor:
        """The latest tokens, latest first."""
        return torch.full((1, self.model.context), self.model.n_actions)

    def step(self, state: Tensor, tokens: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        state = torch.cat([tokens[:, None], state], dim=1)[:, :-1]
        contexts = (
            self.model.contexts(state[:, : self.model.order - 1]) + self.groups[:, None, None]
        )
        return self.model.distributions(contexts).log().float()[:, :, None], state
