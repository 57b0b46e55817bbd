"""The exact posterior over count vectors: how many steps each intention explains.

Step k sends the weight of the vector n to n + e_i with the factor p[k, i] · (α + n_i).
"""

from collections.abc import Iterator
from functools import lru_cache
from math import comb

import numpy as np
import torch


@lru_cache
def horizon(n_intentions: int, budget: int) -> int:
    """The most steps whose count vectors fit the budget."""
    steps = 0
    while comb(steps + n_intentions, n_intentions - 1) <= budget:
        steps += 1
    return steps


def enumerate_counts(
    p: torch.Tensor, wanted: np.ndarray, alpha: float, budget: int
) -> Iterator[tuple[int, np.ndarray, torch.Tensor]]:
    """Yield k, the rows where `wanted[row, k - 1]`, and the chance of each count (rows×N×(k + 1)).

    `p` is B×L×N, with L within the horizon.
    """
    batch, length, n = p.shape
    tails, children = _lattice(n, horizon(n, budget), p.device)
    # Sequences run along the last axis, so that moving a vector's weight moves a whole row.
    by_step = p.permute(1, 2, 0).contiguous()
    weights = p.new_ones(1, batch)
    counts = _vectors(tails, 0)
    for k in range(1, length + 1):
        flow = weights * (alpha + counts.to(p))[:, :, None] * by_step[k - 1, :, None]
        counts = _vectors(tails, k)
        targets = children[:, : len(weights)].flatten()
        weights = p.new_zeros(counts.shape[1], batch).index_add_(0, targets, flow.flatten(0, 1))
        weights /= weights.sum(0)
        if len(rows := np.flatnonzero(wanted[:, k - 1])):
            chosen = weights[:, torch.as_tensor(rows)]
            chances = p.new_zeros(n, k + 1, len(rows))
            for intention in range(n):
                chances[intention].index_add_(0, counts[intention], chosen)
            yield k, rows, chances.permute(2, 0, 1)


def _vectors(tails: torch.Tensor, steps: int) -> torch.Tensor:
    """Every count vector that adds up to `steps`, as columns."""
    rest = tails[:, : comb(steps + len(tails), steps)]
    return torch.cat([steps - rest.sum(0, keepdim=True), rest])


@lru_cache(maxsize=8)
def _lattice(n: int, steps: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """The vectors without their first count, and the place of each once count i has grown.

    They are listed by rising sum, so that the vectors of one step begin the list of the next.
    """
    tails = [(0,) * (n - 1)]
    places = {tails[0]: 0}
    children = []
    for place in range(comb(steps - 1 + n - 1, n - 1)):
        tail = tails[place]
        grown = [(*tail[:i], tail[i] + 1, *tail[i + 1 :]) for i in range(n - 1)]
        tails += [child for child in grown if child not in places]
        children.append([place, *(places.setdefault(child, len(places)) for child in grown)])
    return torch.tensor(tails, device=device).T, torch.tensor(children, device=device).T
