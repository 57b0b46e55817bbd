"""A causal Transformer that attends to a sliding window."""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from intentinf.networks.interface import Network, StepEmbedding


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


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int, window: int, dropout: float) -> None:
        super().__init__()
        self.attention = nn.Sequential(
            nn.LayerNorm(width), _WindowAttention(width, heads, window), nn.Dropout(dropout)
        )
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.GELU(),
            nn.Linear(2 * width, width),
            nn.Dropout(dropout),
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
        bias = self._bias(blocks, hidden.device).to(key.dtype).flatten(0, 1)
        query, key, value = (part.flatten(1, 2) for part in (query[:, 1:], key, value))
        attended = scaled_dot_product_attention(query, key, value, attn_mask=bias).unflatten(
            1, (blocks, -1)
        )
        return self.mix(attended.transpose(2, 3).reshape(batch, -1, width)[:, :length])

    def _bias(self, blocks: int, device: torch.device) -> Tensor:
        places = torch.arange(2 * self.window, device=device)
        distance = places[self.window :, None] - places
        slopes = 4.0 ** -torch.arange(self.heads, device=device)
        bias = (-slopes[:, None, None] * distance).masked_fill(
            (distance < 0) | (distance >= self.window), -torch.inf
        )
        bias = bias.repeat(blocks, 1, 1, 1)
        bias[0, :, :, : self.window] = -torch.inf
        return bias
