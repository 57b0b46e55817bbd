"""The share posterior without MCMC.

One pass over a sequence gives its prefixes: exactly while the count vectors fit (enumeration.py),
then by a particle filter (particles.py). Long prefixes are weighed whole (importance.py), and go
back to the filter if that fails. The same code runs on a CPU and a GPU, for one window or a batch.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import comb
from typing import NamedTuple

import numpy as np
import torch

from intentinf.bayes.config import FilterConfig, check_alpha
from intentinf.bayes.filter.beta_mixture import summarise
from intentinf.bayes.filter.enumeration import enumerate_counts, horizon
from intentinf.bayes.filter.importance import weigh_shares
from intentinf.bayes.filter.particles import ISLANDS, filter_counts
from intentinf.bayes.sampler import Estimates, PrefixSet, Sampler, relative_evidence
from intentinf.data.ragged import Ragged
from intentinf.devices import choose_device
from intentinf.errors import InputError

# Particles at the first try. With fewer weighed ones, a 5% quantile is no surer than Stan's.
FIRST_FILTERED = 512
FIRST_WEIGHED = 4096
MOST_SHARED = 2048  # a prefix that needs more than its sequence's pass has gets a pass of its own
MOST_UNADAPTED = 32_768  # a proposal that needs more is first moved by pilot runs
# Beyond these a posterior is smooth enough for importance sampling, which is then the cheaper.
LONG_STEPS_PER_INTENTION = 2
SMOOTH_ALPHA = 0.25
FLAG_ABOVE = 2  # times the tolerance
# Numbers in a working array: on a CPU it should stay in cache, on a GPU fill the device.
CHUNK = {"cpu": 2**17, "cuda": 2**25}
BYTES_PER_NUMBER = 512  # of a chunk, for all the arrays in use at once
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
    found = _sample(window, alpha, FilterConfig(device="cpu"), np.random.default_rng(0))
    return Share(found.share_mean[0], found.share_q05[0], found.share_q95[0])


class FilterSampler(Sampler):
    def __init__(self, config: FilterConfig) -> None:
        self.config, self.name = config, config.name
        self.uses_cores = device_of(config).type == "cpu"

    def divide(self, prefixes: PrefixSet) -> tuple[list[np.ndarray], np.ndarray]:
        """A sequence stays in one shard."""
        n, steps = prefixes.n_intentions, prefixes.n_observed
        seconds = np.where(_is_exact(prefixes, self.config), 3e-6 * n, 3e-5 * n + 2e-6 * steps)
        begins = np.diff(prefixes.owners, prepend=-1) != 0
        before = np.maximum.accumulate((np.cumsum(seconds) - seconds) * begins)
        cuts = np.flatnonzero(np.diff(before // SHARD_SECONDS[device_of(self.config).type])) + 1
        return np.split(np.arange(len(prefixes)), cuts), seconds

    def sample(self, prefixes: PrefixSet, alpha: float, rng: np.random.Generator) -> Estimates:
        return _sample(prefixes, alpha, self.config, rng)


def _sample(
    prefixes: PrefixSet, alpha: float, config: FilterConfig, rng: np.random.Generator
) -> Estimates:
    """Exact while the count vectors fit; beyond, with as many particles as the tolerance needs."""
    run = _Run(prefixes, alpha, config, rng)
    is_exact = _is_exact(prefixes, config)
    is_long = ~is_exact & (prefixes.n_observed > LONG_STEPS_PER_INTENTION * prefixes.n_intentions)
    is_short, alone = ~is_exact & ~is_long, np.arange(len(prefixes))
    with _one_thread(), torch.inference_mode():
        run.enumerate(np.flatnonzero(is_exact))
        run.refine(run.filter, is_short, prefixes.owners, FIRST_FILTERED, MOST_SHARED)
        is_hard = is_short & (run.error > config.tolerance)
        run.refine(run.filter_telling_first, is_hard, alone, MOST_SHARED)
        is_smooth = is_long & (alpha >= SMOOTH_ALPHA)
        run.refine(run.weigh, is_smooth, alone, FIRST_WEIGHED, MOST_UNADAPTED)
        is_skewed = ~is_exact & (alpha >= SMOOTH_ALPHA) & (run.error > config.tolerance)
        run.refine(partial(run.weigh, adapt=True), is_skewed, alone, MOST_UNADAPTED)
        run.refine(run.filter_shuffled, run.unsettled, alone, FIRST_WEIGHED)
    estimates = Estimates.blank(len(prefixes), prefixes.n_intentions)
    estimates.share_mean, estimates.share_q05, estimates.share_q95 = run.summary
    estimates.error, estimates.flagged = run.error, run.unsettled
    return estimates


def _is_exact(prefixes: PrefixSet, config: FilterConfig) -> np.ndarray:
    return prefixes.n_observed <= horizon(prefixes.n_intentions, config.exact_budget)


class _Run:
    """The best estimate so far of each prefix, and the ways to get one."""

    def __init__(
        self, prefixes: PrefixSet, alpha: float, config: FilterConfig, rng: np.random.Generator
    ) -> None:
        self.prefixes, self.alpha, self.config, self.rng = prefixes, alpha, config, rng
        self.n, self.device = prefixes.n_intentions, device_of(config)
        self.chunk = chunk_for(self.device)
        self.summary = np.full((3, len(prefixes), self.n), np.nan)
        self.error = np.full(len(prefixes), np.inf)

    @property
    def unsettled(self) -> np.ndarray:
        return self.error > FLAG_ABOVE * self.config.tolerance

    def refine(
        self,
        method: Callable[[np.ndarray, int], np.ndarray],
        chosen: np.ndarray,
        teams: np.ndarray,
        first: int,
        most: int | None = None,
    ) -> None:
        """Add particles until the errors are small. Prefixes of one team share their particles."""
        members = np.flatnonzero(chosen)
        most = (
            min(self.config.max_particles, most or self.config.max_particles) // ISLANDS * ISLANDS
        )
        needs = np.full(len(members), min(first, most))
        while len(members):
            by_team = np.zeros(teams.max() + 1, dtype=np.int64)
            np.maximum.at(by_team, teams[members], needs)
            particles = int(by_team[teams[members]].min())
            now = by_team[teams[members]] == particles
            errors = method(members[now], particles)
            # No more, if even the most particles would not beat what another method has found.
            can_win = errors * np.sqrt(particles / most) <= self.error[members[now]]
            excess = np.where(can_win, errors / self.config.tolerance, 1) ** 2
            # The error falls as the root of the particles, but a large estimate is a rough one.
            needs[now] = np.minimum(particles * 2 ** np.ceil(np.log2(excess.clip(1, 32))), most)
            again = ~now | (needs > particles)
            members, needs = members[again], needs[again]

    def enumerate(self, members: np.ndarray) -> None:
        steps = self.prefixes.n_observed[members].max(initial=0)
        size = 4 * self.chunk // (self.n * comb(steps + self.n - 1, steps))
        for p, ends in by_sequence(self.prefixes.take(members), size, self.device):
            for k, rows, chances in enumerate_counts(
                p, ends >= 0, self.alpha, self.config.exact_budget
            ):
                self._keep(
                    members[ends[rows, k - 1]], summarise(chances, self.alpha), np.zeros(len(rows))
                )

    def filter(self, members: np.ndarray, particles: int) -> np.ndarray:
        return self._filter(self.prefixes.take(members), members, particles)

    def filter_shuffled(self, members: np.ndarray, particles: int) -> np.ndarray:
        """The order of the steps changes no posterior, and a random one holds no late surprise."""
        return self._filter_each(self.rng.permutation, members, particles)

    def filter_telling_first(self, members: np.ndarray, particles: int) -> np.ndarray:
        """Among many intentions, few particles would hand a vague first step to the leader."""
        return self._filter_each(_telling_first, members, particles)

    def _filter_each(
        self, reorder: Callable[[np.ndarray], np.ndarray], members: np.ndarray, particles: int
    ) -> np.ndarray:
        p = Ragged.from_sequences([reorder(self.prefixes[index]) for index in members])
        return self._filter(PrefixSet(p, np.arange(len(p)), p.lengths), members, particles)

    def _filter(self, part: PrefixSet, members: np.ndarray, particles: int) -> np.ndarray:
        errors = np.empty(len(members))
        by_length = defaultdict(list)
        size = self.chunk // (self.n * particles)
        for p, ends in by_sequence(part, size, self.device):
            for k, rows, chances, error in filter_counts(
                p, ends >= 0, self.alpha, particles, self.rng
            ):
                errors[ends[rows, k - 1]] = error.cpu().numpy()
                by_length[k].append((ends[rows, k - 1], chances))
        # Prefixes of one length share a table of Beta distributions.
        for found in by_length.values():
            places, chances = zip(*found, strict=True)
            joined = np.concatenate(places)
            self._keep(members[joined], summarise(torch.cat(chances), self.alpha), errors[joined])
        return errors

    def weigh(self, members: np.ndarray, particles: int, adapt: bool = False) -> np.ndarray:
        errors = np.empty(len(members))
        size = 8 * self.chunk // (self.n * (self.n + self.prefixes.n_observed[members].max()))
        for p, places in by_prefix(self.prefixes.take(members), size, self.device):
            summary, error = weigh_shares(
                p, self.alpha, particles, self.chunk, self.rng, adapt=adapt
            )
            errors[places] = error.cpu().numpy()
            self._keep(members[places], summary.cpu().numpy(), errors[places])
        return errors

    def _keep(self, members: np.ndarray, summary: np.ndarray, error: np.ndarray) -> None:
        better = error <= self.error[members]
        self.summary[:, members[better]] = summary[:, better]
        self.error[members[better]] = error[better]


def _telling_first(p: np.ndarray) -> np.ndarray:
    """The steps, by how clearly they point to the intention that explains most of them."""
    credit = p / p.sum(axis=1, keepdims=True)
    return p[np.argsort(-credit[:, credit.sum(axis=0).argmax()], kind="stable")]


def device_of(config: FilterConfig) -> torch.device:
    return torch.device(choose_device(config.device, "sampler.device"))


def chunk_for(device: torch.device) -> int:
    """A power of two, so that small changes in the free memory change no result."""
    if device.type == "cpu":
        return CHUNK["cpu"]
    cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    fitting = (torch.cuda.mem_get_info()[0] + cached) // BYTES_PER_NUMBER
    return min(CHUNK["cuda"], max(CHUNK["cpu"], 2 ** fitting.bit_length() // 2))


@contextmanager
def _one_thread() -> Iterator[None]:
    """Shards use the cores. More threads would make the rounding depend on their number."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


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
