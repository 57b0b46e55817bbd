"""The paper's network: an embedding, a recurrent layer and two fully connected layers."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from intentinf.networks.interface import Network

State = Tensor | tuple[Tensor, Tensor]


class Recurrent(Network):
    cell: ClassVar[type[nn.LSTM | nn.GRU]]

    def __init__(self, n_actions: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(n_actions + 1, width)
        self.recurrence = self.cell(width, width, layers, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.hidden = nn.Linear(width, width)
        self.output = nn.Linear(width, n_actions)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.read(tokens)[0])

    def step(self, state: State | None, action: Tensor) -> tuple[Tensor, State]:
        hidden, state = self.read(action[None, None], state)
        return self.head(hidden[0, 0]), state

    def read(self, tokens: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        summaries, new_state = self.recurrence(self.embedding(tokens), state)
        return self.hidden(self.dropout(summaries)), new_state

    def head(self, hidden: Tensor) -> Tensor:
        return self.output(hidden.relu())


class LSTM(Recurrent):
    cell = nn.LSTM

    def forward(self, tokens: Tensor) -> Tensor:
        n_tokens, width = self.embedding.weight.shape
        if not (self.training and tokens.is_cpu and n_tokens < width):
            return super().forward(tokens)
        # The same function for a quarter less arithmetic: with the embedding folded into the
        # input weights, the recurrence reads one-hot rows, which are narrower.
        from_input, *others = self.recurrence.parameters()
        weights = [from_input @ self.embedding.weight.T, *others]
        layers = self.recurrence.num_layers
        zeros = torch.zeros(layers, len(tokens), width)
        one_hot = torch.eye(n_tokens)[tokens]
        summaries, *_ = torch.lstm(
            one_hot, (zeros, zeros), weights, True, layers, 0, True, False, True
        )
        return self.head(self.hidden(self.dropout(summaries)))


class GRU(Recurrent):
    cell = nn.GRU
