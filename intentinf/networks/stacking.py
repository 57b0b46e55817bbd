"""The same layer of several networks as one, for networks × streams × width values."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm


def stacked(networks: Sequence[nn.Module], name: str) -> Tensor:
    """A stream takes all networks in each product: a call apiece costs ten times its arithmetic."""
    return torch.stack([network.get_parameter(name).detach() for network in networks])


def stacked_linear(networks: Sequence[nn.Module], name: str) -> Callable[[Tensor], Tensor]:
    """A convolution reads its taps side by side, earliest first."""
    weight, bias = (stacked(networks, f"{name}.{part}") for part in ("weight", "bias"))
    return partial(
        _affine, weight.movedim(1, -1).movedim(1, -2).flatten(1, -2).contiguous(), bias[:, None]
    )


def _affine(weight: Tensor, bias: Tensor, values: Tensor) -> Tensor:
    return torch.baddbmm(bias, values, weight)


def stacked_norm(networks: Sequence[nn.Module], name: str) -> Callable[[Tensor], Tensor]:
    weight, bias = (stacked(networks, f"{name}.{part}")[:, None] for part in ("weight", "bias"))
    return partial(_normed, weight, bias)


def _normed(weight: Tensor, bias: Tensor, values: Tensor) -> Tensor:
    return layer_norm(values, values.shape[-1:]) * weight + bias


class StackedEmbedding(NamedTuple):
    rows: Tensor
    of_features: Tensor | None

    @classmethod
    def of(cls, networks: Sequence[nn.Module], name: str) -> Self:
        has_features = networks[0].get_submodule(name).of_features is not None
        of_features = stacked(networks, f"{name}.of_features") if has_features else None
        return cls(stacked(networks, f"{name}.weight"), of_features)

    def __call__(self, tokens: Tensor, features: Tensor) -> Tensor:
        rows = self.rows.index_select(1, tokens)
        return rows if self.of_features is None else rows + features @ self.of_features
