"""One LSTM for all intentions."""

import torch
from torch import Tensor, nn

from intentinf.networks.recurrent import Recurrent

_EVERY = slice(None)


class SharedLSTM(Recurrent):
    """An intention owns only a shift of the hidden layer and one of the logits.

    A sequence is therefore read once for all of them, and `step` gives a row for each.
    """

    cell = nn.LSTM

    def __init__(
        self, n_actions: int, n_intentions: int, width: int, layers: int, dropout: float
    ) -> None:
        super().__init__(n_actions, width, layers, dropout)
        self.hidden_shift = nn.Parameter(0.3 * torch.randn(n_intentions, width))
        self.logit_shift = nn.Parameter(torch.zeros(n_intentions, n_actions))

    def forward(self, tokens: Tensor, intentions: Tensor) -> Tensor:  # type: ignore[override]
        return self.head(self.read(tokens)[0], intentions[:, None])

    def head(self, hidden: Tensor, intention: Tensor | int | slice = _EVERY) -> Tensor:
        return super().head(hidden + self.hidden_shift[intention]) + self.logit_shift[intention]
