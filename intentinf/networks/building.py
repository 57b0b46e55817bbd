"""From a description of a network to the network."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from intentinf.errors import InputError
from intentinf.networks.interface import Network


def class_name(network_class: type) -> str:
    return f"{network_class.__module__}.{network_class.__qualname__}"


def find_class(target: str | type) -> type[Network]:
    try:
        found = pkgutil.resolve_name(target) if isinstance(target, str) else target
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import the network {target} ({error}); put its module on PYTHONPATH."
        ) from error
    if not (isinstance(found, type) and issubclass(found, Network)):
        raise InputError(f"{target} must be a subclass of {class_name(Network)}.")
    return found


def build_network(description: Mapping[str, Any], n_actions: int, n_intentions: int) -> Network:
    """`_target_` is the class or its import path; other keys but `name` are its options."""
    network_class = find_class(description["_target_"])
    options = {key: value for key, value in description.items() if key not in ("_target_", "name")}
    signature = inspect.signature(network_class)
    if "n_intentions" in signature.parameters:
        options["n_intentions"] = n_intentions
    try:
        signature.bind(n_actions, **options)
    except TypeError as error:
        raise InputError(f"The options of {network_class.__name__} do not fit: {error}.") from error
    return network_class(n_actions, **options)
