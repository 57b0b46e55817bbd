"""What a next-action network is, and how several follow a batch of streams together."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from intentinf.errors import InputError

_STEPS_TRIED = 100  # to see whether a user's state grows


class Stream(Protocol):
    """A state is an array with a row for each stream, or a tuple of states."""

    in_batches: bool = True  # or else a stream at a time

    def start(self, n_features: int) -> Any:
        """The state of one stream, before its start token."""

    def step(self, state: Any, tokens: Tensor, features: Tensor) -> tuple[Tensor, Any]:
        """Networks × streams × intentions served × actions logits, and the next state."""


class Network(nn.Module):
    """Predicts each action from those before it. Built as `cls(n_actions, **options)`.

    Actions are the tokens 0 … n_actions − 1, and token `n_actions` starts every sequence.
    Only `forward` is required. Set `context`, or override `step`, so that following a stream takes
    the same time at every action.

    To read the timing and the features too, take `n_features` in the constructor, and `features`
    as the last argument of `forward` (batch × time × n_features) and of `step`.
    """

    context: int | None = None  # how many of the latest tokens an output depends on
    is_counted = False  # whether it is fitted by a method `count(sequences)`, and not by descent
    reads_features = False
    is_stacked = False  # whether it runs under `torch.vmap`, as the built-in ones may in training

    def __init_subclass__(cls) -> None:
        cls.reads_features = "features" in inspect.signature(cls.forward).parameters

    def inputs(self, tokens: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        """Those of the two that it reads."""
        return (tokens, features) if self.reads_features else (tokens,)

    def forward(self, tokens: Tensor) -> Tensor:
        """Batch × time tokens → batch × time × n_actions logits of the action after each."""
        raise NotImplementedError

    def step(self, state: Any, action: Tensor, *features: Tensor) -> tuple[Tensor, Any]:
        """The next logits and state after one more token. The first state is None."""
        inputs = [latest[None, None] for latest in (action, *features)]
        if state is not None:
            inputs = [torch.cat(pair, dim=1) for pair in zip(state, inputs, strict=True)]
        inputs = [history[:, -(self.context or 0) :] for history in inputs]
        return self(*inputs)[0, -1], inputs

    # A network that serves several intentions overrides the next two.

    def for_intentions(self, intentions: Tensor, *inputs: Tensor) -> Tensor:
        """The logits of each sequence, given its intention."""
        return self(*inputs)

    def for_each_intention(self, *inputs: Tensor) -> Iterator[Tensor]:
        yield self(*inputs)

    @classmethod
    def stream(cls, networks: Sequence[Self]) -> Stream:
        has_window = networks[0].context is not None and cls.step is Network.step
        return _Windows(networks) if has_window else _OwnSteps(networks)


class StepEmbedding(nn.Embedding):
    """A token's row, plus a linear map of its step's features. That map begins at zero."""

    def __init__(self, n_actions: int, width: int, n_features: int) -> None:
        super().__init__(n_actions + 1, width)
        self.of_features = nn.Parameter(torch.zeros(n_features, width)) if n_features else None

    def forward(self, tokens: Tensor, features: Tensor | None = None) -> Tensor:  # type: ignore[override]
        rows = super().forward(tokens)
        return (
            rows
            if self.of_features is None or features is None
            else rows + features @ self.of_features
        )


class _Windows(Stream):
    """Reads each stream's latest tokens again. No output sees the padding to its right."""

    def __init__(self, networks: Sequence[Network]) -> None:
        self.networks, self.context = networks, networks[0].context or 0

    def start(self, n_features: int) -> tuple[Tensor, ...]:
        tokens = torch.zeros(1, self.context, dtype=torch.int64)
        return tokens, torch.zeros(1, self.context, n_features), tokens[:, :1]

    def step(
        self, state: tuple[Tensor, ...], tokens: Tensor, features: Tensor
    ) -> tuple[Tensor, Any]:
        window, rows, length = state
        place, places = length.clamp(max=self.context - 1), torch.arange(self.context)
        streams = torch.arange(window.shape[0])[:, None]
        kept = streams, (places + length - place) % self.context
        window = torch.where(places == place, tokens[:, None], window[kept])
        rows = torch.where((places == place)[..., None], features[:, None], rows[kept])
        logits = [each(*each.inputs(window, rows))[streams, place] for each in self.networks]
        return torch.stack(logits), (window, rows, place + 1)


class _OwnSteps(Stream):
    """Calls each network's `step`, a stream at a time, since its state may be any object.

    One that is made of tensors that do not grow is kept as tensors, so that it can be saved.
    """

    in_batches = False

    def __init__(self, networks: Sequence[Network]) -> None:
        self.networks = networks
        self.form: tuple[Any, ...] | None = None

    def start(self, n_features: int) -> None:
        network, features = self.networks[0], torch.zeros(n_features)
        n_actions = network(*network.inputs(torch.tensor([[0]]), features[None, None])).shape[-1]
        state, forms = None, set()
        for token in [n_actions, *(step % n_actions for step in range(_STEPS_TRIED))]:
            state = network.step(state, *network.inputs(torch.tensor(token), features))[1]
            forms.add(_form(state))
        self.form = _form(state) if len(forms) == 1 else None

    def step(self, state: Any, tokens: Tensor, features: Tensor) -> tuple[Tensor, Any]:
        shape, logits = (len(tokens), len(self.networks)), []
        following = np.empty(shape, dtype=object)
        for row, index in np.ndindex(shape):
            inputs = self.networks[index].inputs(tokens[row], features[row])
            own = self._own(state, row, index)
            output, following[row, index] = self.networks[index].step(own, *inputs)
            logits.append(output)
        by_network = torch.stack(logits).view(*shape, 1, -1).transpose(0, 1)
        if self.form is None:
            return by_network, following
        if any(_form(own) != self.form for own in following.flat):
            raise InputError(
                f"The state of {type(self.networks[0]).__name__}.step changed its shape, which it "
                f"had kept for {_STEPS_TRIED} steps; put a state that may change in a dictionary."
            )
        parts = zip(*map(_parts, following.flat), strict=True)
        return by_network, tuple(torch.stack(part).unflatten(0, shape) for part in parts)

    def _own(self, state: Any, *place: int) -> Any:
        if state is None or self.form is None:
            return None if state is None else state[place]
        parts = [part[place] for part in state]
        return self.form[0](parts) if self.form[0] in (tuple, list) else parts[0]


def _parts(state: Any) -> Sequence[Any]:
    return state if type(state) in (tuple, list) else [state]


def _form(state: Any) -> tuple[Any, ...] | None:
    """Its type and its tensors' shapes, if it has nothing but tensors."""
    if not (_parts(state) and all(isinstance(part, Tensor) for part in _parts(state))):
        return None
    kind = Tensor if isinstance(state, Tensor) else type(state)
    return kind, *((tuple(part.shape), part.dtype) for part in _parts(state))
