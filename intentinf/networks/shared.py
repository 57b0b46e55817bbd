"""One LSTM for all intentions."""

import torch
from torch import Tensor, nn

from intentinf.networks.recurrent import LSTM


class SharedLSTM(LSTM):
    """Reads a sequence once and gives batch × time × intention × n_actions logits.

    An intention owns only a shift of the hidden layer and of the logits. `intention_loss` is the
    weight of the intention's log loss beside the next-action loss in training.
    """

    def __init__(
        self,
        n_actions: int,
        n_intentions: int,
        width: int,
        layers: int,
        dropout: float,
        intention_loss: float,
    ) -> None:
        super().__init__(n_actions, width, layers, dropout)
        self.intention_loss = intention_loss
        self.hidden_shift = nn.Parameter(0.3 * torch.randn(n_intentions, width))
        self.logit_shift = nn.Parameter(torch.zeros(n_intentions, n_actions))

    def _head(self, hidden: Tensor) -> Tensor:
        return super()._head(hidden[..., None, :] + self.hidden_shift) + self.logit_shift
