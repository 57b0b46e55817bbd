"""One intention's share, from the distribution of how many steps it explains.

Given that it explains m of k steps, the share is Beta(α + m, (N - 1)α + k - m).
"""

import math

import numpy as np
import torch
from scipy.special import betainc, expit, gammaln, log_expit

LEVELS = (0.05, 0.95)
TABLE_ROWS = 1024


def summarise(counts: torch.Tensor, alpha: float) -> np.ndarray:
    """Mean, 5% and 95% quantile (3×B×N), from the chance of each count (B×N×(k + 1))."""
    counts = counts.double()
    _, n_intentions, width = counts.shape
    total = n_intentions * alpha + width - 1
    mean = counts @ (alpha + torch.arange(width).to(counts)) / total
    logits = _grid(total)
    cdf = _cdf(counts, alpha, total, logits)
    quantiles = _invert(cdf, torch.from_numpy(logits).to(counts))
    return torch.cat([mean[None], quantiles.movedim(-1, 0)]).cpu().numpy()


def _grid(total: float) -> np.ndarray:
    """Logits of the shares at which to know the CDF: several to any Beta's standard deviation."""
    # A Beta's spread is the same everywhere in the angle whose squared sine is the share.
    angles = np.linspace(0, math.pi / 2, 64 + math.ceil(16 * math.sqrt(total)))[4:-4]
    middle = 2 * np.log(np.tan(angles))
    # Towards 0 and 1 the CDF is a power law, which a small α stretches over many decades.
    tail = middle[-1] + np.geomspace(0.4, 700, 32)
    return np.concatenate([-tail[::-1], middle, tail])


def _cdf(counts: torch.Tensor, alpha: float, total: float, logits: np.ndarray) -> torch.Tensor:
    """By I_x(a + 1, b - 1) = I_x(a, b) - x^a (1 - x)^(b - 1) / (a B(a, b)), from a = α upwards."""
    # Near 1 the mirrored form keeps the digits that a share itself would lose.
    first = np.where(
        logits < 0,
        betainc(alpha, total - alpha, expit(logits)),
        1 - betainc(total - alpha, alpha, expit(-logits)),
    )
    beyond = (1 - counts.cumsum(-1))[..., :-1]
    cdf = torch.from_numpy(first).to(counts).repeat(*counts.shape[:2], 1)
    basis = np.stack([log_expit(logits), log_expit(-logits), np.ones_like(logits)])
    for start in range(0, beyond.shape[-1], TABLE_ROWS):
        part = beyond[..., start : start + TABLE_ROWS]
        a = alpha + start + np.arange(part.shape[-1])
        b = total - a
        powers = np.stack([a, b - 1, gammaln(total) - gammaln(a + 1) - gammaln(b)], axis=1)
        # The floor keeps subnormal numbers, which are slow, out of the product.
        cdf -= part @ torch.from_numpy(powers @ basis).to(counts).clamp_(min=-200).exp_()
    return cdf


def _invert(cdf: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    """Interpolate where a Beta's CDF is nearly straight: its probit against the share's logit."""
    levels = torch.tensor(LEVELS).to(cdf)
    above = torch.searchsorted(cdf, levels.repeat(*cdf.shape[:2], 1)).clamp_(1, len(logits) - 1)
    low, high = (
        torch.special.ndtri(cdf.gather(-1, index).clamp(1e-12, 1 - 1e-12))
        for index in (above - 1, above)
    )
    between = ((torch.special.ndtri(levels) - low) / (high - low).clamp(min=1e-12)).clamp(0, 1)
    return torch.sigmoid(torch.lerp(logits[above - 1], logits[above], between))
