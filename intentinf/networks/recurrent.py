"""The paper's network: an embedding, a recurrent layer and two fully connected layers."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from intentinf.networks.dropout import StepDropout
from intentinf.networks.interface import Network, StepEmbedding, Stream
from intentinf.networks.stacking import StackedEmbedding, stacked

Memory = tuple[Tensor, ...]  # of one layer; the first is its output
_MOST_STEPS = 32_768  # in one call; cuDNN is reported to fail above 65,535


class Recurrent(Network):
    layers: ClassVar[type[nn.LSTM | nn.GRU]]
    n_memories: ClassVar[int]

    def __init__(
        self, n_actions: int, width: int, layers: int, dropout: float, n_features: int = 0
    ) -> None:
        super().__init__()
        self.embedding = StepEmbedding(n_actions, width, n_features)
        self.recurrence = self.layers(width, width, layers, batch_first=True)
        self.dropout = StepDropout(dropout)
        self.hidden = nn.Linear(width, width)
        self.output = nn.Linear(width, n_actions)
        # From torch's own start, which is fainter and forgets sooner, training takes longer.
        with torch.no_grad():
            for weight in (self._layer(0)[0], self.hidden.weight, self.output.weight):
                weight.mul_(2)
            self._layer(0)[2][width : 2 * width] += 1  # the gate that keeps the memory

    def forward(self, tokens: Tensor, features: Tensor | None = None) -> Tensor:
        return self.output(self.read(tokens, features).relu())

    def read(self, tokens: Tensor, features: Tensor | None = None) -> Tensor:
        return self.hidden(self.dropout(self.summarise(tokens, features)))

    def summarise(self, tokens: Tensor, features: Tensor | None) -> Tensor:
        if self.is_stacked:
            return self._unrolled(self.embedding(tokens, features))
        outputs, memory = [], None
        for piece in self.embedding(tokens, features).split(_MOST_STEPS, dim=1):
            output, memory = self.recurrence(piece, memory)
            outputs.append(output)
        return torch.cat(outputs, dim=1) if len(outputs) > 1 else outputs[0]

    def biases(self) -> tuple[Tensor, Tensor]:
        """Of the last two layers, with a row for each intention served."""
        return self.hidden.bias[None], self.output.bias[None]

    @staticmethod
    def cell(from_input: Tensor, from_memory: Tensor, memory: Memory) -> Memory:
        """One step of one layer, as torch defines it."""
        raise NotImplementedError

    @classmethod
    def stream(cls, networks: Sequence[Self]) -> Stream:
        return _Stack(networks)

    def _layer(self, number: int) -> list[Tensor]:
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        return [getattr(self.recurrence, f"{name}_l{number}") for name in names]

    def _unrolled(self, values: Tensor) -> Tensor:
        """torch's own recurrence takes one network at a time."""
        for layer in range(self.recurrence.num_layers):
            weight, own_weight, bias, own_bias = self._layer(layer)
            from_inputs, outputs = linear(values.transpose(0, 1), weight, bias), []
            memory = (torch.zeros_like(values[:, 0], dtype=from_inputs.dtype),) * self.n_memories
            own_weight, own_bias = own_weight.T.contiguous(), own_bias.to(from_inputs.dtype)
            for from_input in from_inputs.unbind():
                memory = self.cell(from_input, memory[0] @ own_weight + own_bias, memory)
                outputs.append(memory[0])
            values = torch.stack(outputs, dim=1)
        return values


class LSTM(Recurrent):
    layers, n_memories = nn.LSTM, 2

    def summarise(self, tokens: Tensor, features: Tensor | None) -> Tensor:
        n_tokens, width = self.embedding.weight.shape
        is_narrow = n_tokens < width and self.embedding.of_features is None
        if self.is_stacked or not (self.training and tokens.is_cpu and is_narrow):
            return super().summarise(tokens, features)
        # The same function, and an epoch at width 128 a fifth shorter: with the embedding folded
        # into the input weights, the recurrence reads one-hot rows, which are narrower.
        from_input, *others = self.recurrence.parameters()
        weights, depth = [from_input @ self.embedding.weight.T, *others], self.recurrence.num_layers
        zeros, one_hot = torch.zeros(depth, len(tokens), width), torch.eye(n_tokens)[tokens]
        return torch.lstm(one_hot, (zeros, zeros), weights, True, depth, 0, True, False, True)[0]

    @staticmethod
    def cell(from_input: Tensor, from_memory: Tensor, memory: Memory) -> Memory:
        gates = from_input + from_memory
        let_in, keep, _, let_out = gates.sigmoid().chunk(4, -1)
        content = torch.addcmul(keep * memory[1], let_in, gates.chunk(4, -1)[2].tanh())
        return let_out * content.tanh(), content


class GRU(Recurrent):
    layers, n_memories = nn.GRU, 1

    @staticmethod
    def cell(from_input: Tensor, from_memory: Tensor, memory: Memory) -> Memory:
        reset, keep, _ = (from_input + from_memory).sigmoid().chunk(3, -1)
        new = from_input.chunk(3, -1)[2] + reset * from_memory.chunk(3, -1)[2]
        return (torch.lerp(new.tanh(), memory[0], keep),)


class SharedLSTM(LSTM):
    """One network for all intentions, each of which owns only a shift of the last two layers."""

    def __init__(
        self,
        n_actions: int,
        n_intentions: int,
        width: int,
        layers: int,
        dropout: float,
        n_features: int = 0,
    ) -> None:
        super().__init__(n_actions, width, layers, dropout, n_features)
        self.hidden_shift = nn.Parameter(0.3 * torch.randn(n_intentions, width))
        self.logit_shift = nn.Parameter(torch.zeros(n_intentions, n_actions))

    def for_intentions(self, intentions: Tensor, *inputs: Tensor) -> Tensor:
        return self._head(self.read(*inputs), intentions[:, None])

    def for_each_intention(self, *inputs: Tensor) -> Iterator[Tensor]:
        hidden = self.read(*inputs)
        return (self._head(hidden, intention) for intention in range(len(self.logit_shift)))

    def biases(self) -> tuple[Tensor, Tensor]:
        return self.hidden.bias + self.hidden_shift, self.output.bias + self.logit_shift

    def _head(self, hidden: Tensor, intention: Tensor | int) -> Tensor:
        shifted = hidden + self.hidden_shift[intention]
        return self.output(shifted.relu()) + self.logit_shift[intention]


class _Stack(Stream):
    def __init__(self, networks: Sequence[Recurrent]) -> None:
        def affine(side: str, layer: int) -> tuple[Tensor, Tensor]:
            names = (f"recurrence.{part}_{side}_l{layer}" for part in ("weight", "bias"))
            weight, bias = (stacked(networks, name) for name in names)
            return weight.mT.contiguous(), bias[:, None]

        self.first, self.embedding = networks[0], StackedEmbedding.of(networks, "embedding")
        depth = range(self.first.recurrence.num_layers)
        self.layers = [(*affine("ih", layer), *affine("hh", layer)) for layer in depth]
        # The first product is the same for every use of a token, so it is done here.
        (weight, bias, *_), (rows, of_features) = self.layers[0], self.embedding
        self.embedding = StackedEmbedding(
            rows @ weight + bias, None if of_features is None else of_features @ weight
        )
        self.hidden, self.output = (
            stacked(networks, f"{name}.weight").mT.contiguous() for name in ("hidden", "output")
        )
        self.hidden_bias, self.output_bias = (
            torch.stack(biases).detach()[:, None]
            for biases in zip(*(network.biases() for network in networks), strict=True)
        )

    def start(self, n_features: int) -> tuple[Memory, ...]:
        zeros = torch.zeros_like(self.hidden[None, :, 0])
        return ((zeros,) * self.first.n_memories,) * len(self.layers)

    def step(
        self, state: tuple[Memory, ...], tokens: Tensor, features: Tensor
    ) -> tuple[Tensor, tuple[Memory, ...]]:
        values, following = self.embedding(tokens, features), list[Memory]()
        for (weight, bias, own_weight, own_bias), kept in zip(self.layers, state, strict=True):
            memory = tuple(part.transpose(0, 1) for part in kept)
            from_input = torch.baddbmm(bias, values, weight) if following else values
            from_memory = torch.baddbmm(own_bias, memory[0], own_weight)
            memory = self.first.cell(from_input, from_memory, memory)
            values = memory[0]
            following.append(tuple(part.transpose(0, 1) for part in memory))
        hidden = (values.bmm(self.hidden)[:, :, None] + self.hidden_bias).relu()
        logits = hidden.flatten(1, 2).bmm(self.output).unflatten(1, hidden.shape[1:3])
        return logits + self.output_bias, tuple(following)
