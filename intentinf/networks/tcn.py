"""A temporal convolutional network."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from intentinf.networks.dropout import StepDropout
from intentinf.networks.interface import Network, StepEmbedding, Stream
from intentinf.networks.stacking import StackedEmbedding, stacked_linear, stacked_norm


class TCN(Network):
    """Residual causal convolutions whose dilation doubles with each layer."""

    def __init__(
        self,
        n_actions: int,
        width: int,
        layers: int,
        kernel: int,
        dropout: float,
        n_features: int = 0,
    ) -> None:
        super().__init__()
        self.reaches = [(kernel - 1) * 2**layer for layer in range(layers)]
        self.context = 1 + sum(self.reaches)
        self.embedding = StepEmbedding(n_actions, width, n_features)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, width, kernel, dilation=2**layer) for layer in range(layers)
        )
        self.dropout = StepDropout(dropout)
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, n_actions))

    def forward(self, tokens: Tensor, features: Tensor | None = None) -> Tensor:
        hidden = self.embedding(tokens, features).transpose(1, 2)
        for convolution, reach in zip(self.convolutions, self.reaches, strict=True):
            hidden = hidden + self.dropout(convolution(pad(hidden, (reach, 0))).relu().mT).mT
        return self.output(hidden.transpose(1, 2))

    @classmethod
    def stream(cls, networks: Sequence[Self]) -> Stream:
        return _Stack(networks) if cls is TCN else super().stream(networks)


class _Stack(Stream):
    """The state is each layer's latest inputs: streams × steps × networks × width."""

    def __init__(self, networks: Sequence[TCN]) -> None:
        self.reaches = networks[0].reaches
        self.embedding = StackedEmbedding.of(networks, "embedding")
        self.convolutions = [
            stacked_linear(networks, f"convolutions.{layer}") for layer in range(len(self.reaches))
        ]
        self.norm = stacked_norm(networks, "output.0")
        self.output = stacked_linear(networks, "output.1")

    def start(self, n_features: int) -> tuple[Tensor, ...]:
        return tuple(torch.zeros(1, n, *self.embedding.rows[:, 0].shape) for n in self.reaches)

    def step(
        self, state: tuple[Tensor, ...], tokens: Tensor, features: Tensor
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        hidden, following = self.embedding(tokens, features), []
        for layer, (convolution, past) in enumerate(zip(self.convolutions, state, strict=True)):
            window = torch.cat([past, hidden.transpose(0, 1)[:, None]], dim=1)
            taps = window[:, :: 2**layer].permute(2, 0, 1, 3).flatten(2)
            hidden = hidden + convolution(taps).relu()
            following.append(window[:, 1:])
        return self.output(self.norm(hidden))[:, :, None], tuple(following)
