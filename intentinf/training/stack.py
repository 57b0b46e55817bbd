"""Built-in networks of one class as a single function of their stacked weights."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad

from intentinf.networks.dropout import with_lots
from intentinf.training.pieces import Piece

_SHORTEST_GRAPH = 16  # steps


class Pass(nn.Module):
    """From a piece's tensors to one network's logits."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, intentions: Tensor, tokens: Tensor, features: Tensor, lots: Tensor) -> Tensor:
        with with_lots(lots):
            return self.network.for_intentions(intentions, *self.network.inputs(tokens, features))


def inputs_of(piece: Piece) -> tuple[Tensor, ...]:
    return piece.intentions, piece.padded.tokens, piece.padded.features, piece.lots


class Stack:
    def __init__(self, jobs: Sequence[Any]) -> None:
        self.weights = [[list(network.parameters()) for network in job] for job in jobs]
        self.template = Pass(deepcopy(jobs[0][0]))
        self.template.network.is_stacked = True
        self.names = [name for name, _ in self.template.named_parameters()]

    def arguments(self, piece: Piece) -> list[Tensor]:
        """The piece's inputs and then the weights, each with the networks on its first axis."""
        weights = zip(*(self.weights[job][fold] for job, fold in piece.networks), strict=True)
        inputs = (each.unflatten(0, (len(piece.networks), -1)) for each in inputs_of(piece))
        return [*inputs, *map(torch.stack, weights)]

    def logits(self, *arguments: Tensor) -> Tensor:
        """Networks × rows × time × actions."""

        def one(*own: Tensor) -> Tensor:
            inputs, weights = own[: -len(self.names)], own[-len(self.names) :]
            named = dict(zip(self.names, weights, strict=True))
            return functional_call(self.template, named, inputs, tie_weights=False)

        with sdpa_kernel(SDPBackend.MATH):  # The fused kernels do not all stack.
            return vmap(one)(*arguments)


class Graphs:
    """A stack's passes, forward and back, replayed as CUDA graphs: one launch for thousands.

    A graph has one shape, so a piece is padded to all networks, a whole batch and a length that is
    a power of two. It has one set of buffers too, so it serves one piece of a step.
    """

    def __init__(self, stack: Stack, n_rows: int, most_steps: int) -> None:
        self.stack, self.most_steps = stack, most_steps
        self.shape = sum(map(len, stack.weights)), n_rows
        self.by_length: dict[int, Callable[..., Tensor]] = {}

    def logits(self, *arguments: Tensor) -> Tensor:
        n_networks, n_rows, length = arguments[1].shape
        shape = (*self.shape, max(_SHORTEST_GRAPH, 1 << (length - 1).bit_length()))
        if n_networks > shape[0] or shape[0] * shape[1] * shape[2] > self.most_steps:
            return self.stack.logits(*arguments)
        n_inputs = len(arguments) - len(self.stack.names)
        # Padding also copies the gradients, which the next replay would overwrite.
        padded = (
            *(_grown(each, shape) for each in arguments[:n_inputs]),
            *(_grown(each, shape[:1]) for each in arguments[n_inputs:]),
        )
        if shape[2] not in self.by_length:
            samples = (each.detach().clone().requires_grad_(each.requires_grad) for each in padded)
            graphed: Any = torch.cuda.make_graphed_callables(self.stack.logits, tuple(samples))
            self.by_length[shape[2]] = graphed
        return self.by_length[shape[2]](*padded)[:n_networks, :n_rows, :length]


def _grown(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """With zeros, until its first axes have these sizes."""
    sizes = [*shape[: tensor.ndim], *tensor.shape[len(shape) :]]
    if not tensor.numel():
        return tensor.new_zeros(sizes)
    missing = [size - own for size, own in zip(sizes, tensor.shape, strict=True)]
    return pad(tensor, [side for more in reversed(missing) for side in (0, more)])
