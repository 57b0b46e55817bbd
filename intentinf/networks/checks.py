"""Catches a network that would give wrong evidence without failing."""

from collections.abc import Mapping
from typing import Any

import torch

from intentinf.errors import InputError
from intentinf.networks.building import build_network
from intentinf.networks.config import BUILT_IN

_N_ACTIONS = 11


@torch.no_grad()
def check_network(description: Mapping[str, Any]) -> None:
    """A user's class must give the right shape, not see ahead, and stream as it batches."""
    if description["_target_"] in BUILT_IN:
        return
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = build_network(description, _N_ACTIONS, n_intentions=1).eval()
        tokens = torch.randint(_N_ACTIONS, (2, 8 + (network.context or 8)))
    tokens[:, 0] = _N_ACTIONS
    name = type(network).__name__

    logits = network(tokens)
    if logits.shape != (*tokens.shape, _N_ACTIONS):
        raise InputError(
            f"{name}.forward gave the shape {tuple(logits.shape)}; it must give "
            f"batch × time × n_actions, here {(*tokens.shape, _N_ACTIONS)}."
        )
    if not torch.allclose(network(tokens[:1, :4]), logits[:1, :4], atol=1e-4):
        raise InputError(
            f"{name} sees later actions or other sequences; each output must depend only on its "
            "own sequence up to that step."
        )
    state = None
    for token, expected in zip(tokens[0], logits[0], strict=True):
        streamed, state = network.step(state, token)
        if not torch.allclose(streamed, expected, atol=1e-4):
            raise InputError(f"{name}.step differs from forward; correct `step` or `context`.")
