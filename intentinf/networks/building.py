"""From a description of a network to the network, and the checks of a user's own."""

import inspect
import pkgutil
import sys
from collections.abc import Mapping
from typing import Any, TypeVar

import torch

from intentinf.devices import seeded
from intentinf.errors import InputError
from intentinf.networks.config import BUILT_IN
from intentinf.networks.interface import Network

_N_ACTIONS, _N_FEATURES = 11, 3
Built = TypeVar("Built")


def class_name(of: type) -> str:
    return f"{of.__module__}.{of.__qualname__}"


def find_class(target: str | type, base: type[Built]) -> type[Built]:
    try:
        found = pkgutil.resolve_name(target) if isinstance(target, str) else target
    except (ImportError, AttributeError, ValueError) as error:
        module = sys.modules.get(str(target).rpartition(".")[0])
        fix = f"it is not in {module}" if module else "put its module on PYTHONPATH"
        raise InputError(f"Cannot import {target} ({error}); {fix}.") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{target} must be a subclass of {class_name(base)}.")
    return found


def options_of(description: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in description.items() if key not in ("_target_", "name")}


def build(
    description: Mapping[str, Any], base: type[Built], n_actions: int, **on_request: Any
) -> Built:
    """`_target_` is the class or its import path; other keys but `name` are its options.

    It also gets those of `on_request` that its signature names.
    """
    found: Any = find_class(description["_target_"], base)
    options, signature = options_of(description), inspect.signature(found)
    options |= {key: value for key, value in on_request.items() if key in signature.parameters}
    try:
        signature.bind(n_actions, **options)
    except TypeError as error:
        raise InputError(f"The options of {found.__name__} do not fit: {error}.") from error
    return found(n_actions, **options)


@torch.no_grad()
def check_network(description: Mapping[str, Any]) -> None:
    """A user's class must give the right shape, not see ahead, and stream as it batches."""
    if description["_target_"] in BUILT_IN:
        return
    with seeded(0):
        network = build(
            description, Network, _N_ACTIONS, n_intentions=1, n_features=_N_FEATURES
        ).eval()
        tokens = torch.randint(_N_ACTIONS, (2, 8 + (network.context or 8)))
        features = torch.randn(*tokens.shape, _N_FEATURES)
    tokens[:, 0], features[:, 0] = _N_ACTIONS, 0
    name = type(network).__name__

    logits = network(*network.inputs(tokens, features))
    if logits.shape != (*tokens.shape, _N_ACTIONS):
        raise InputError(
            f"{name}.forward gave the shape {tuple(logits.shape)}; it must give "
            f"batch × time × n_actions, here {(*tokens.shape, _N_ACTIONS)}."
        )
    begun = network(*network.inputs(tokens[:1, :4], features[:1, :4]))
    if not torch.allclose(begun, logits[:1, :4], atol=1e-4):
        raise InputError(
            f"{name} sees later actions or other sequences; each output must depend only on its "
            "own sequence up to that step."
        )
    stream = type(network).stream([network])
    state = stream.start(_N_FEATURES)
    for token, row, expected in zip(tokens[0], features[0], logits[0], strict=True):
        streamed, state = stream.step(state, token[None], row[None])
        if not torch.allclose(streamed.flatten(), expected, atol=1e-4):
            raise InputError(f"{name}.step differs from forward; correct `step` or `context`.")
