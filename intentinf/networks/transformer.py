"""A causal Transformer that attends to a sliding window."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad, scaled_dot_product_attention

from intentinf.networks.dropout import StepDropout
from intentinf.networks.interface import Network, StepEmbedding, Stream
from intentinf.networks.stacking import StackedEmbedding, stacked, stacked_linear, stacked_norm


class Transformer(Network):
    def __init__(
        self,
        n_actions: int,
        width: int,
        layers: int,
        heads: int,
        window: int,
        dropout: float,
        n_features: int = 0,
    ) -> None:
        super().__init__()
        self.context = 1 + layers * (window - 1)
        self.layers = nn.Sequential(
            StepEmbedding(n_actions, width, n_features),
            *(_Layer(width, heads, window, dropout) for _ in range(layers)),
            nn.LayerNorm(width),
            nn.Linear(width, n_actions),
        )

    def forward(self, tokens: Tensor, features: Tensor | None = None) -> Tensor:
        embedding, *others = self.layers
        return reduce(lambda hidden, layer: layer(hidden), others, embedding(tokens, features))

    @classmethod
    def stream(cls, networks: Sequence[Self]) -> Stream:
        return _Stack(networks) if cls is Transformer else super().stream(networks)


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int, window: int, dropout: float) -> None:
        super().__init__()
        self.attention = nn.Sequential(
            nn.LayerNorm(width), _WindowAttention(width, heads, window), StepDropout(dropout)
        )
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.GELU(),
            nn.Linear(2 * width, width),
            StepDropout(dropout),
        )

    def forward(self, hidden: Tensor) -> Tensor:
        hidden = hidden + self.attention(hidden)
        return hidden + self.feed_forward(hidden)


class _WindowAttention(nn.Module):
    """Works on blocks of one window, so that time and memory are linear in the length.

    Order enters only as a penalty on distance (ALiBi), which a stream can reproduce from its
    latest tokens.
    """

    def __init__(self, width: int, heads: int, window: int) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.project = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)

    def forward(self, hidden: Tensor) -> Tensor:
        batch, length, width = hidden.shape
        blocks = -(-length // self.window)
        projected = pad(self.project(hidden), (0, 0, self.window, blocks * self.window - length))
        query, key, value = projected.reshape(
            batch, blocks + 1, self.window, 3, self.heads, -1
        ).permute(3, 0, 1, 4, 2, 5)
        # A block's queries look at the block before it and at itself.
        key, value = (torch.cat([part[:, :-1], part[:, 1:]], dim=3) for part in (key, value))
        # ONNX and MPS take four axes only, so the blocks pass for more heads.
        bias = self.bias(blocks, hidden.device).to(key.dtype).flatten(0, 1)
        query, key, value = (part.flatten(1, 2) for part in (query[:, 1:], key, value))
        attended = scaled_dot_product_attention(query, key, value, attn_mask=bias).unflatten(
            1, (blocks, -1)
        )
        return self.mix(attended.transpose(2, 3).reshape(batch, -1, width)[:, :length])

    def bias(self, blocks: int, device: torch.device) -> Tensor:
        places = torch.arange(2 * self.window, device=device)
        distance = places[self.window :, None] - places
        slopes = 4.0 ** -torch.arange(self.heads, device=device)
        bias = (-slopes[:, None, None] * distance).masked_fill(
            (distance < 0) | (distance >= self.window), -torch.inf
        )
        bias = bias.repeat(blocks, 1, 1, 1)
        bias[0, :, :, : self.window] = -torch.inf
        return bias


class _Stack(Stream):
    """The state is which of the latest steps there have been, and each layer's inputs at them."""

    def __init__(self, networks: Sequence[Transformer]) -> None:
        last = len(networks[0].layers) - 1
        self.embedding = StackedEmbedding.of(networks, "layers.0")
        self.layers = [
            _StackedLayer([network.layers[number] for network in networks])
            for number in range(1, last - 1)
        ]
        self.norm = stacked_norm(networks, f"layers.{last - 1}")
        self.output = stacked_linear(networks, f"layers.{last}")

    def start(self, n_features: int) -> tuple[Tensor, ...]:
        (n_networks, _, width), reach = self.embedding.rows.shape, self.layers[0].bias.shape[1] - 1
        return torch.zeros(1, reach), *[torch.zeros(1, n_networks, reach, width)] * len(self.layers)

    def step(
        self, state: tuple[Tensor, ...], tokens: Tensor, features: Tensor
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        is_filled = torch.cat([state[0], torch.ones_like(tokens[:, None])], dim=1)
        hidden, following = self.embedding(tokens, features), [is_filled[:, 1:]]
        for layer, past in zip(self.layers, state[1:], strict=True):
            hidden, window = layer(hidden, past, is_filled.log()[:, None, None])
            following.append(window[:, :, 1:])
        return self.output(self.norm(hidden))[:, :, None], tuple(following)


class _StackedLayer:
    """The keys' weights are folded into the query's, and the values' into the mixing ones, so a
    stream keeps one vector a step and not two."""

    def __init__(self, layers: Sequence[Any]) -> None:
        attention = layers[0].attention[1]
        self.bias = attention.bias(2, torch.device("cpu"))[1, :, -1, attention.window :]
        self.norms = [stacked_norm(layers, f"{part}.0") for part in ("attention", "feed_forward")]
        self.widen, self.narrow = (stacked_linear(layers, f"feed_forward.{n}") for n in (1, 3))
        weight, bias, mix, mix_bias = (
            stacked(layers, f"attention.1.{layer}.{part}")
            for layer in ("project", "mix")
            for part in ("weight", "bias")
        )
        query, key, value = weight.unflatten(1, (3, attention.heads, -1)).unbind(1)
        query_bias, _, value_bias = bias.unflatten(1, (3, attention.heads, -1)).unbind(1)
        key, mix = key / key.shape[2] ** 0.5, mix.unflatten(2, (attention.heads, -1))
        self.ask = torch.einsum("nhdi,nhdj->nihj", query, key).flatten(2)
        self.ask_bias = torch.einsum("nhd,nhdj->nhj", query_bias, key).flatten(1)[:, None]
        self.mix = torch.einsum("nhdi,njhd->nhij", value, mix).flatten(1, 2)
        self.mix_bias = (mix_bias + torch.einsum("nhd,njhd->nj", value_bias, mix))[:, None]

    def __call__(self, hidden: Tensor, past: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        normed = self.norms[0](hidden)
        window = torch.cat([past, normed.transpose(0, 1)[:, :, None]], dim=2)
        asked = torch.baddbmm(self.ask_bias, normed, self.ask).unflatten(2, (len(self.bias), -1))
        attention = (asked.transpose(0, 1) @ window.mT + self.bias + mask).softmax(-1)
        attended = (attention @ window).flatten(2).transpose(0, 1)
        hidden = hidden + torch.baddbmm(self.mix_bias, attended, self.mix)
        return hidden + self.narrow(gelu(self.widen(self.norms[1](hidden)))), window
