"""A Rao-Blackwellised particle filter over count vectors, for when they are too many to list.

A particle is α + n, with the share integrated out. Each step gives it one more count, drawn from
its exact conditional, and weighs it by how well it predicted the step. The particles live on
islands that never mix, and the islands' disagreement estimates the error.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch

ISLANDS = 8
STEPS_BETWEEN_CHECKS = 4
RESAMPLE_BELOW = 0.6  # effective particles, as a fraction of all
SHUFFLES = 64


def filter_counts(
    p: torch.Tensor, wanted: np.ndarray, alpha: float, particles: int, rng: np.random.Generator
) -> Iterator[tuple[int, np.ndarray, torch.Tensor, torch.Tensor]]:
    """Yield as `enumerate_counts` does, and each row's error in posterior standard deviations."""
    batch, length, n = p.shape
    size = particles // ISLANDS
    # Evidence this faint is never drawn, and would become subnormal numbers, which are slow.
    p = torch.where(p < 1e-20, 0, p).float()
    triangle = torch.ones(n, n).to(p).tril()
    strata = _shuffled_strata(size, p.device)
    shifts = torch.from_numpy(rng.random((length, ISLANDS, 1), np.float32)).to(p)

    mass = p.new_full((batch, n, particles), alpha)
    reached = torch.empty_like(mass)
    weights = p.new_ones(batch, ISLANDS, size)
    island_log_weights = p.new_zeros(batch, ISLANDS)
    for k in range(1, length + 1):
        torch.bmm(triangle * p[:, k - 1, None], mass, out=reached)
        total = reached[:, -1:]
        weights *= total.view_as(weights)
        uniform = (strata[k % SHUFFLES] + shifts[k - 1]).frac_().view(-1)
        # This leaves 1 from the drawn intention on, so its differences mark that one alone.
        reached.gt_(total * uniform)
        mass += reached
        mass[:, 1:] -= reached[:, :-1]

        rows = np.flatnonzero(wanted[:, k - 1])
        if len(rows) or k % STEPS_BETWEEN_CHECKS == 0:
            sums = weights.sum(-1)
            weights /= sums[..., None]
            island_log_weights = (island_log_weights + sums.log()).log_softmax(-1)
            if len(rows):
                at = torch.as_tensor(rows)
                islands = _count_chances(mass[at], weights[at], alpha, k)
                yield k, rows, *_pool(islands, island_log_weights[at].exp(), alpha)
            if k < length and weights.square().sum(-1).mean() * size * RESAMPLE_BELOW > 1:
                mass = _resample(mass, weights, rng)
                weights.fill_(1 / size)


@lru_cache(maxsize=16)
def _shuffled_strata(size: int, device: torch.device) -> torch.Tensor:
    """Rows of evenly spaced points. Randomly shifted, they are cheap and stratified uniforms."""
    points = np.tile(np.arange(size, dtype=np.float32) / size, (SHUFFLES, 1))
    return torch.from_numpy(np.random.default_rng(size).permuted(points, axis=1)).to(device)


def _resample(mass: torch.Tensor, weights: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Systematic resampling within each island, without a search."""
    batch, _, size = weights.shape
    offsets = torch.from_numpy(rng.random((batch, ISLANDS, 1), np.float32)).to(weights)
    # Particle j's copies end at ends[j], so a slot's ancestor is the number of ends up to it.
    ends = (weights[..., :-1].cumsum(-1) * size + offsets).long().clamp_(max=size)
    marks = ends.new_zeros(batch, ISLANDS, size + 1)
    marks[..., 0] = torch.arange(ISLANDS, device=mass.device) * size
    ancestors = marks.scatter_add_(-1, ends, ends.new_ones(1).expand_as(ends))[..., :-1].cumsum(-1)
    return mass.gather(2, ancestors.view(batch, 1, -1).expand_as(mass))


def _count_chances(mass: torch.Tensor, weights: torch.Tensor, alpha: float, k: int) -> torch.Tensor:
    """The chance of each count by row, intention and island."""
    counts = (mass + (0.5 - alpha)).clamp_(0, k).long().unflatten(-1, (ISLANDS, -1))
    chances = mass.new_zeros(*counts.shape[:-1], k + 1)
    return chances.scatter_add_(-1, counts, weights[:, None].expand_as(counts))


def _pool(
    islands: torch.Tensor, island_weights: torch.Tensor, alpha: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """Weigh each island by its estimate of the likelihood."""
    islands, weights = islands.double(), island_weights.double()[:, None]
    chances = (weights[:, :, None] @ islands).squeeze(2)
    chances /= chances.sum(-1, keepdim=True)

    _, n, _, width = islands.shape
    total = n * alpha + width - 1
    mass = alpha + torch.arange(width).to(islands)
    mean = chances @ mass / total
    variance = chances @ (mass * (mass + 1)) / (total * (total + 1)) - mean**2
    return chances, island_error(islands @ mass / total, island_weights, mean, variance)


def island_error(
    means: torch.Tensor, weights: torch.Tensor, mean: torch.Tensor, variance: torch.Tensor
) -> torch.Tensor:
    """The pooled mean's standard error over the posterior's, judged by the worst intention.

    With eight islands the worst of many estimates is up to twice the truth by chance, so half of it
    counts. Where the intentions are alike, their root mean square is the better estimate.
    """
    # Unweighted, so that one island which outweighs the rest does not hide their disagreement.
    spread = (means - mean[..., None]).square().sum(-1) / (ISLANDS - 1)
    squares = spread / variance * weights.square().sum(-1, keepdim=True)
    return squares.mean(-1).maximum(squares.amax(-1) / 4).sqrt()
