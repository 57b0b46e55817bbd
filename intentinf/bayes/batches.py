"""Prefixes of similar length as padded tensors. A row of ones says nothing, so it pads."""

from collections.abc import Iterator

import numpy as np
import torch

from intentinf.bayes.prefix_set import PrefixSet


def by_sequence(
    prefixes: PrefixSet, size: int, device: torch.device
) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
    """Up to `size` sequences (B×L×N), and which prefix ends at each step, or -1."""
    reach = prefixes.reach()
    ends = np.full(len(prefixes.p.values), -1)
    ends[prefixes.p.offsets[prefixes.owners] + prefixes.n_observed - 1] = range(len(prefixes))
    for batch in _groups(reach, size):
        p, steps, inside = _padded(prefixes, batch, reach[batch], device)
        yield p, np.where(inside, ends[steps], -1)


def by_prefix(
    prefixes: PrefixSet, size: int, device: torch.device
) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
    """Up to `size` prefixes (B×L×N), and which they are."""
    for batch in _groups(prefixes.n_observed, size):
        yield (
            _padded(prefixes, prefixes.owners[batch], prefixes.n_observed[batch], device)[0],
            batch,
        )


def _groups(lengths: np.ndarray, size: int) -> Iterator[np.ndarray]:
    order = np.argsort(lengths, kind="stable")
    rising, start = lengths[order], 0
    while start < len(order):
        end = min(start + max(1, size), np.searchsorted(rising, 1.25 * rising[start] + 8))
        yield order[start:end]
        start = end


def _padded(
    prefixes: PrefixSet, sequences: np.ndarray, lengths: np.ndarray, device: torch.device
) -> tuple[torch.Tensor, np.ndarray, np.ndarray]:
    positions = np.arange(lengths.max())
    inside = positions < lengths[:, None]
    steps = np.where(inside, prefixes.p.offsets[sequences, None] + positions, 0)
    p = np.where(inside[..., None], prefixes.p.values[steps], 1.0)
    return torch.from_numpy(p).to(device), steps, inside
