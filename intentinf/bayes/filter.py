"""The share posterior without MCMC: one pass over a sequence gives every prefix."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from math import comb
from typing import NamedTuple

import numpy as np
import torch

from intentinf.bayes.beta_mixture import summarise
from intentinf.bayes.config import FilterConfig, check_alpha
from intentinf.bayes.enumeration import enumerate_counts, horizon
from intentinf.bayes.particles import filter_counts
from intentinf.bayes.prefix_set import Estimates, PrefixSet, relative_evidence
from intentinf.data.ragged import Ragged
from intentinf.errors import InputError

FIRST_PARTICLES = 512
# Numbers in a working array: on a CPU it should stay in cache, on a GPU fill the device.
CHUNK = {"cpu": 2**17, "cuda": 2**27}
SHARD_SECONDS = {"cpu": 0.5, "cuda": 20.0}


class Share(NamedTuple):
    mean: np.ndarray
    q05: np.ndarray
    q95: np.ndarray


def share_of(log_p: np.ndarray, alpha: float) -> Share:
    """Each intention's share after these steps (L×N), of which there may be none."""
    check_alpha(alpha)
    if not len(log_p):
        return Share(*summarise(torch.ones(1, log_p.shape[1], 1), alpha)[:, 0])
    if not np.isfinite(log_p.max(axis=1)).all():
        raise InputError("Every step needs an intention that gives it a probability above 0.")
    p = Ragged.from_sequences([relative_evidence(log_p)])
    window = PrefixSet(p, np.array([0]), p.lengths)
    found = sample(window, alpha, FilterConfig(device="cpu"), np.random.default_rng(0))
    return Share(found.share_mean[0], found.share_q05[0], found.share_q95[0])


def divide(prefixes: PrefixSet, config: FilterConfig) -> tuple[list[np.ndarray], list[float]]:
    """The prefixes of each shard, and about how long it takes. A sequence stays in one shard."""
    n, reach = prefixes.n_intentions, prefixes.reach()[prefixes.owners]
    is_exact = reach <= horizon(n, config.exact_budget)
    per_sequence = np.where(is_exact, 5e-6 * reach, 1e-6 * n * reach**1.5)
    begins = np.diff(prefixes.owners, prepend=-1) != 0
    seconds = per_sequence * begins + 5e-6 * n
    before = np.maximum.accumulate((np.cumsum(seconds) - seconds) * begins)
    cuts = np.flatnonzero(np.diff(before // SHARD_SECONDS[_device(config).type])) + 1
    shards = np.split(np.arange(len(prefixes)), cuts)
    return shards, [float(seconds[members].sum()) for members in shards]


def uses_cores(config: FilterConfig) -> bool:
    return _device(config).type == "cpu"


def sample(
    prefixes: PrefixSet, alpha: float, config: FilterConfig, rng: np.random.Generator
) -> Estimates:
    """Exact while the count vectors fit; beyond, with as many particles as the tolerance needs."""
    device, n = _device(config), prefixes.n_intentions
    estimates = Estimates.blank(len(prefixes), n)
    chances: dict[int, torch.Tensor] = {}
    is_exact = prefixes.n_observed <= horizon(n, config.exact_budget)
    with _one_thread(), torch.inference_mode():
        width = n * comb(prefixes.n_observed[is_exact].max(initial=0) + n - 1, n - 1) // 4 + 1
        for p, places in _batches(prefixes, np.flatnonzero(is_exact), width, device):
            for k, rows, found in enumerate_counts(p, places >= 0, alpha, config.exact_budget):
                chances.update(zip(places[rows, k - 1].tolist(), found, strict=True))

        needs = np.where(is_exact, 0, min(FIRST_PARTICLES, config.max_particles))
        while needs.any():
            by_sequence = np.zeros(len(prefixes.p), np.int64)
            np.maximum.at(by_sequence, prefixes.owners, needs)
            particles = int(by_sequence[by_sequence > 0].min()) // 8 * 8
            members = np.flatnonzero(
                (by_sequence[prefixes.owners] // 8 * 8 == particles) & (needs > 0)
            )
            for p, places in _batches(prefixes, members, n * particles, device):
                for k, rows, found, error in filter_counts(p, places >= 0, alpha, particles, rng):
                    chances.update(zip(places[rows, k - 1].tolist(), found, strict=True))
                    estimates.error[places[rows, k - 1]] = error.cpu().numpy()
            excess = (estimates.error[members] / config.tolerance) ** 2
            more = np.minimum(
                particles * 2 ** np.ceil(np.log2(excess.clip(1))), config.max_particles
            )
            needs[members] = np.where(more // 8 * 8 > particles, more, 0)
        estimates.flagged[:] = estimates.error > 2 * config.tolerance

        by_length = defaultdict(list)
        for index, k in enumerate(prefixes.n_observed.tolist()):
            by_length[k].append(index)
        for group in by_length.values():
            summary = summarise(torch.stack([chances[index] for index in group]), alpha)
            estimates.share_mean[group], estimates.share_q05[group], estimates.share_q95[group] = (
                summary
            )
    return estimates


def _batches(
    prefixes: PrefixSet, members: np.ndarray, width: int, device: torch.device
) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
    """Sequences of similar length (B×L×N), and which of `members` ends at each step, or -1."""
    part = prefixes.take(members)
    reach = part.reach()
    order = np.argsort(reach, kind="stable")
    size = max(1, CHUNK[device.type] // width)
    ends = np.full(len(part.p.values), -1)
    ends[part.p.offsets[part.owners] + part.n_observed - 1] = members
    for start in range(0, len(order), size):
        batch = order[start : start + size]
        positions = np.arange(reach[batch].max())
        inside = positions < reach[batch, None]
        steps = np.where(inside, part.p.offsets[batch, None] + positions, 0)
        # A row of ones says nothing, so it pads.
        p = np.where(inside[..., None], part.p.values[steps], 1.0)
        yield torch.from_numpy(p).to(device), np.where(inside, ends[steps], -1)


def _device(config: FilterConfig) -> torch.device:
    if config.device != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if config.device == "cuda":
        raise InputError("sampler.device is cuda, but torch finds no GPU; choose cpu or auto.")
    return torch.device("cpu")


@contextmanager
def _one_thread() -> Iterator[None]:
    """Shards use the cores. More threads would make the rounding depend on their number."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
