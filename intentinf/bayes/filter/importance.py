"""Particles placed straight at the end of a long prefix, and weighed by all of its steps at once.

A filter's particles lose their variety over a long prefix, and cannot go back to hand early steps
to an intention that proves itself late. But a long prefix has a smooth posterior. Write the share
as mass / sum(mass) with Gamma masses: a root of the masses is then nearly normal (Wilson and
Hilferty 1931), and the normal at its mode is a close proposal for importance sampling.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from intentinf.bayes.filter.beta_mixture import LEVELS
from intentinf.bayes.filter.particles import ISLANDS, island_error

STEPS_PER_LOGARITHM = 32
BINS = 256
# A proposal that is a little too wide costs less than one that is a little too narrow.
WIDEN = 1.06
PILOTS, PILOT_PARTICLES = 3, 8192
STRETCH = 1.6


class Proposal(NamedTuple):
    """mass = total · mode · (centre + scale @ x)^power, for a standard normal x."""

    mode: torch.Tensor  # B×N, a share
    centre: torch.Tensor  # B×N×1
    scale: torch.Tensor  # B×N×N
    total: torch.Tensor  # B
    # The total is free to have any Gamma distribution, and gets the shape Nα + extra.
    extra: torch.Tensor


def weigh_shares(
    p: torch.Tensor,
    alpha: float,
    particles: int,
    chunk: int,
    rng: np.random.Generator,
    *,
    adapt: bool,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Mean, 5% and 95% quantile (3×B×N) and error (B), after all the steps of `p` (B×L×N)."""
    proposal = _propose(p, alpha)
    # Scaled so, a step's likelihood is near 1 and a product of steps stays within float32.
    p = p / (p @ proposal.mode[..., None])
    p = torch.where(p < 1e-20, 0, p).float()
    proposal = Proposal(*(part.float() for part in proposal))
    if adapt:
        proposal = _adapted(proposal, p, alpha, chunk, rng)
    normal = _normal_points(p, particles, rng)
    found = [_summarise(*part) for part in _weigh(proposal, normal, p, alpha, chunk)]
    summaries, errors = zip(*found, strict=True)
    return torch.cat(summaries, dim=1), torch.cat(errors).nan_to_num(torch.inf)


def _adapted(
    proposal: Proposal, p: torch.Tensor, alpha: float, chunk: int, rng: np.random.Generator
) -> Proposal:
    """Moved to where pilot runs find the weight, and stretched along the way that it moved.

    Many faint rivals together can hold far more of the share than they do at the mode.
    """
    scale, moved, adapted = proposal.scale, torch.zeros_like(proposal.centre), proposal
    stretch = identity = torch.eye(p.shape[-1]).to(p)
    for _ in range(PILOTS):
        normal = _normal_points(p, PILOT_PARTICLES, rng)
        weights = torch.cat([weights for _, weights in _weigh(adapted, normal, p, alpha, chunk)])
        moved = moved + stretch @ (weights @ normal.T)[..., None]
        way = torch.nn.functional.normalize(moved, dim=1)
        stretch = identity + (STRETCH - 1) * way @ way.mT
        adapted = proposal._replace(centre=1 + scale @ moved, scale=scale @ stretch)
    return adapted


def _normal_points(p: torch.Tensor, particles: int, rng: np.random.Generator) -> torch.Tensor:
    n = p.shape[-1]
    shifts = torch.from_numpy(rng.random((n, ISLANDS, 1), np.float32)).to(p)
    uniform = (_sobol(n, particles // ISLANDS, p.device) + shifts).frac_().view(n, particles)
    return torch.special.ndtri(uniform.clamp_(min=1e-7))


def _weigh(
    proposal: Proposal, normal: torch.Tensor, p: torch.Tensor, alpha: float, chunk: int
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """The particles' shares and weights, for a few rows of the batch at a time."""
    power, log_proposal = _power(alpha), -0.5 * normal.square().sum(0)
    size = max(1, chunk // normal.numel())
    for start in range(0, len(p), size):
        mode, centre, scale, total, extra = (part[start : start + size] for part in proposal)
        root = (scale @ normal).add_(centre)
        outside = root.amin(1) <= 0
        log_root = root.clamp_(min=1e-4).log_()
        share = (log_root * power).exp_().mul_(mode[..., None])
        sums = share.sum(1)
        share /= sums[:, None]
        log_weights = (power * alpha - 1) * log_root.sum(1) - log_proposal
        log_weights += extra[:, None] * sums.log() - total[:, None] * (sums - 1)
        for steps in p[start : start + size].split(STEPS_PER_LOGARITHM, dim=1):
            log_weights += (steps @ share).prod(1).log_()
        yield share, log_weights.masked_fill_(outside, -torch.inf).softmax(-1).nan_to_num_(0)


def _power(alpha: float) -> float:
    return 2 + 1 / alpha


def _propose(p: torch.Tensor, alpha: float) -> Proposal:
    (_, length, n), power = p.shape, _power(alpha)
    barrier = alpha - 1 / power
    identity = barrier * torch.eye(n).to(p)
    mass = barrier + (p / p.sum(-1, keepdim=True)).sum(1)
    for _ in range(50):
        # Newton's method on a concave function, in relative steps that keep each mass positive.
        credit = p * mass[:, None]
        credit /= credit.sum(-1, keepdim=True)
        curvature = identity + credit.mT @ credit
        step = torch.linalg.solve(curvature, barrier + credit.sum(1) - mass)
        if step.abs().max() < 0.02:
            break
        mass = torch.where(step > 0, mass * (1 + step), mass / (1 - step))
    mode = mass / mass.sum(-1, keepdim=True)
    # What the steps are worth as plain counts. This shape makes the masses most nearly independent.
    extra = (length * credit.var(1, correction=0) / mode).sum(-1) / (n - 1)
    curvature -= (length - extra)[:, None, None] * mode[:, :, None] * mode[:, None]
    factor = torch.linalg.cholesky_ex(curvature).L
    scale = torch.linalg.solve_triangular(factor.mT, torch.eye(n).to(p) * WIDEN / power, upper=True)
    return Proposal(mode, torch.ones_like(mode)[..., None], scale, n * barrier + extra, extra)


@lru_cache(maxsize=16)
def _sobol(n: int, size: int, device: torch.device) -> torch.Tensor:
    points = torch.quasirandom.SobolEngine(n, scramble=True, seed=0).draw(size, dtype=torch.float32)
    return points.T[:, None].contiguous().to(device)


def _summarise(share: torch.Tensor, weights: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    weighted = share * weights[:, None]
    by_island = weighted.unflatten(-1, (ISLANDS, -1)).sum(-1)
    island_weights = weights.unflatten(-1, (ISLANDS, -1)).sum(-1)
    mean = by_island.sum(-1)
    variance = (share - mean[..., None]).square_().mul_(weights[:, None]).sum(-1)
    error = island_error(by_island / island_weights[:, None], island_weights, mean, variance)
    # Evenly spread points help a mean more than a quantile, which still needs many of them.
    error = error.maximum(0.5 * weights.square().sum(-1).sqrt())
    return torch.cat([mean[None], _quantiles(share, weights).movedim(-1, 0)]), error


def _quantiles(share: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """From a histogram of the square roots, which is finest near 0 and far cheaper than a sort."""
    root = share.sqrt_()
    low = root.amin(-1, keepdim=True)
    width = (root.amax(-1, keepdim=True) - low) / (BINS - 0.5)
    bins = root.sub_(low).div_(width).nan_to_num_(0).clamp_(0, BINS - 1).long()
    heights = root.new_zeros(*root.shape[:2], BINS)
    cdf = heights.scatter_add_(-1, bins, weights[:, None].expand_as(bins)).cumsum(-1)
    levels = torch.tensor(LEVELS).to(cdf).repeat(*cdf.shape[:2], 1)
    found = torch.searchsorted(cdf, levels).clamp_(max=BINS - 1)
    surplus = (cdf.gather(-1, found) - levels) / heights.gather(-1, found)
    return (low + width * (found + 1 - surplus)).square().clamp_(max=1)
