"""Runs a pure torch function on NumPy arrays, quickly.

On a few rows, a torch call costs several times its arithmetic, and a step makes hundreds. So for
each small size the calls are recorded once, and replayed as straight-line NumPy. That makes a lone
step about three times as fast. What does not depend on the arguments is worked out only once.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor, fx
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode

_MOST_ROWS, _MOST_RECORDINGS = 8, 32

Arrays = Sequence[np.ndarray]


class Lowered:
    """The function's calls must depend on its arguments' shapes alone, and change no tensor."""

    def __init__(self, function: Callable[..., Sequence[Any]], *, may_record: bool = True) -> None:
        self.function, self.may_record = function, may_record
        self._recordings: dict[tuple[Any, ...], Callable[..., Arrays]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_recordings": {}}

    def __call__(self, *arrays: np.ndarray) -> Arrays:
        forms = tuple([(array.shape, array.dtype.char) for array in arrays])
        if forms not in self._recordings:
            has_room = len(self._recordings) < _MOST_RECORDINGS
            if not (self.may_record and has_room and len(arrays[0]) <= _MOST_ROWS):
                with torch.inference_mode():
                    return _in_torch(self.function, *arrays)
            self._recordings[forms] = _Recorder().record(self.function, arrays)
        with np.errstate(all="ignore"):  # as torch does
            return self._recordings[forms](*arrays)


def _in_torch(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    result = function(*map(_as_torch, args), **{k: _as_torch(v) for k, v in kwargs.items()})
    return result.numpy() if isinstance(result, Tensor) else list(map(_as_numpy, result))


def _as_torch(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value if value.dtype.hasobject else torch.from_numpy(value)
    return type(value)(map(_as_torch, value)) if isinstance(value, tuple | list) else value


def _as_numpy(value: Any) -> Any:
    return value.detach().numpy() if isinstance(value, Tensor) else value


def _reduction(ufunc: np.ufunc) -> Callable[..., np.ndarray]:
    return lambda array, dim, keepdim=False: ufunc.reduce(array, dim, keepdims=keepdim)


def _clamp(array: np.ndarray, min: Any = None, max: Any = None) -> np.ndarray:
    array = array if min is None else np.maximum(array, min)
    return array if max is None else np.minimum(array, max)


def _scatter(array: np.ndarray, places: Any, values: np.ndarray) -> np.ndarray:
    array = array.copy()
    array[places] = values
    return array


def _along(tensor: Tensor, dim: int, index: Any) -> tuple[Any, ...]:
    return *[slice(None)] * (dim % tensor.ndim), index


def _places(dim: int, index: Tensor) -> tuple[Any, ...]:
    """Those that `gather` and `scatter` mean."""
    places: list[Any] = list(map(torch.from_numpy, np.indices(index.shape, sparse=True)))
    places[dim] = index
    return tuple(places)


def _chunk(tensor: Tensor, n: int, dim: int) -> list[Tensor]:
    size, rest = divmod(tensor.shape[dim], n)
    assert not rest
    return [tensor[_along(tensor, dim, slice(k * size, (k + 1) * size))] for k in range(n)]


def _stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return torch.cat([each.unsqueeze(dim) for each in tensors], dim)


def _log_softmax(tensor: Tensor, dim: int) -> Tensor:
    below = tensor - tensor.amax(dim, True)
    return below - below.exp().sum(dim, True).log()


def _layer_norm(tensor: Tensor, _: Any, weight: None, bias: None, eps: float) -> Tensor:
    assert weight is bias is None
    centred = tensor - tensor.mean(-1, True)
    return centred / ((centred * centred).mean(-1, True) + eps).sqrt()


# The tables go by torch's names and arguments. A call that is in none of them stays in torch.
_IN_SIMPLER_CALLS: dict[str, Callable[..., Any]] = {
    "addcmul": lambda base, left, right: base + left * right,
    "addmm": lambda base, left, right: base + left @ right,
    "baddbmm": lambda base, left, right: base + left @ right,
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "sigmoid": lambda tensor: (tensor * 0.5).tanh() * 0.5 + 0.5,
    "mean": lambda tensor, dim, keepdim=False: tensor.sum(dim, keepdim) / tensor.shape[dim],
    "softmax": lambda tensor, dim: (
        (p := (tensor - tensor.amax(dim, True)).exp()) / p.sum(dim, True)
    ),
    "log_softmax": _log_softmax,
    "layer_norm": _layer_norm,
    "gather": lambda tensor, dim, index: tensor[_places(dim, index)],
    "ones_like": lambda tensor: torch.ones(tensor.shape, dtype=tensor.dtype),
    "stack": _stack,
    "chunk": _chunk,
    "unbind": lambda tensor, dim=0: [
        tensor[_along(tensor, dim, k)] for k in range(tensor.shape[dim])
    ],
}
_IN_NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("add", "exp", "log", "log1p", "logaddexp", "sqrt")},
    **{name: getattr(np, name) for name in ("tanh", "maximum", "minimum", "where", "isfinite")},
    **{name: getattr(np, name) for name in ("matmul", "diff")},
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "gt": np.greater,
    "round": np.rint,
    "bmm": np.matmul,
    "__eq__": np.equal,
    "__rsub__": lambda array, other: other - array,
    "__and__": np.bitwise_and,
    "__invert__": np.invert,
    "__getitem__": operator.getitem,
    "clamp": _clamp,
    "relu": partial(np.maximum, 0),
    "gelu": lambda array: array * ndtr(array),
    "T": np.ndarray.transpose,
    "mT": operator.attrgetter("mT"),
    "permute": np.ndarray.transpose,
    "transpose": np.ndarray.swapaxes,
    "cat": lambda arrays, dim=0: np.concatenate(arrays, dim),
    "index_select": lambda array, dim, index: array.take(index, dim),
    "searchsorted": np.ndarray.searchsorted,
    "scatter": _scatter,
    "cumsum": np.add.accumulate,
    "sum": _reduction(np.add),
    "amax": _reduction(np.maximum),
    "amin": _reduction(np.minimum),
}
_RESHAPES = ("view", "reshape", "flatten", "unflatten", "unsqueeze")
_CASTS = ("float", "double", "long")
_OF_SHAPES = ("shape", "dim", "ndim", "dtype", "numel", "__len__")


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._graph, self._constants = fx.Graph(), dict[str, Any]()
        self._nodes: dict[int, tuple[fx.Node, Tensor]] = {}  # A kept tensor's id is not reused.

    def record(self, function: Callable[..., Any], arrays: Arrays) -> Callable[..., Arrays]:
        tensors = list(map(torch.tensor, arrays))
        for number, tensor in enumerate(tensors):
            self._nodes[id(tensor)] = self._graph.placeholder(f"array_{number}"), tensor
        with torch.no_grad(), self:
            results = list(function(*tensors))
        self._graph.output(map_aggregate(results, self._node))
        self._graph.eliminate_dead_code()
        return fx.GraphModule(self._constants, self._graph).forward

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, kwargs, given = func(*args, **(kwargs or {})), kwargs or {}, list[int]()
        map_aggregate((args, kwargs), lambda value: given.append(id(value)))
        name = (func.__self__ if func.__name__ == "__get__" else func).__name__
        if self._nodes.keys().isdisjoint(given) or name in _OF_SHAPES or result is args[0]:
            return result
        if name in _IN_SIMPLER_CALLS:
            with self:
                return _IN_SIMPLER_CALLS[name](*args, **kwargs)
        if isinstance(result, Tensor):
            self._nodes[id(result)] = self._lowered(name, func, args, kwargs, result), result
        else:
            assert isinstance(result, tuple | list), f"{name} reads a tensor's values."
            whole = self._call(partial(_in_torch, func), *args, **kwargs)
            for number, part in enumerate(result):
                self._nodes[id(part)] = self._call(operator.getitem, whole, number), part
        return result

    def _lowered(self, name: str, func: Any, args: Any, kwargs: Any, result: Tensor) -> fx.Node:
        dtype = _as_numpy(result).dtype
        if name in _RESHAPES:
            return self._call(np.ndarray.reshape, args[0], tuple(result.shape))
        if name in _CASTS:
            return self._call(np.ndarray.astype, args[0], dtype)
        if name not in _IN_NUMPY:
            return self._call(partial(_in_torch, func), *args, **kwargs)
        if name == "scatter":
            args = args[0], _places(*args[1:3]), args[3]
        elif isinstance(_IN_NUMPY[name], np.ufunc) and isinstance(args[-1], int | float):
            # NumPy would convert a plain number in every call.
            args = args[0], torch.tensor(args[1], dtype=torch.result_type(*args))
        with np.errstate(all="ignore"):
            tried = _IN_NUMPY[name](
                *map_aggregate(args, _as_numpy), **map_aggregate(kwargs, _as_numpy)
            )
        node = self._call(_IN_NUMPY[name], *args, **kwargs)
        # The two libraries promote mixed types differently.
        return node if tried.dtype == dtype else self._call(np.ndarray.astype, node, dtype)

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> fx.Node:
        given: Any = (function, *args), kwargs
        return self._graph.call_function(operator.call, *map_aggregate(given, self._node))

    def _node(self, value: Any) -> Any:
        if id(value) in self._nodes:
            return self._nodes[id(value)][0]
        if value is None or isinstance(value, int | fx.Node):
            return value
        self._constants[name := f"constant_{len(self._constants)}"] = _as_numpy(value)
        return self._graph.get_attr(name)
