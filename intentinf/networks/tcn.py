"""A temporal convolutional network."""

from torch import Tensor, nn
from torch.nn.functional import pad

from intentinf.networks.interface import Network, StepEmbedding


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
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, n_actions))

    def forward(self, tokens: Tensor, features: Tensor | None = None) -> Tensor:
        hidden = self.embedding(tokens, features).transpose(1, 2)
        for convolution, reach in zip(self.convolutions, self.reaches, strict=True):
            hidden = hidden + self.dropout(convolution(pad(hidden, (reach, 0))).relu())
        return self.output(hidden.transpose(1, 2))
