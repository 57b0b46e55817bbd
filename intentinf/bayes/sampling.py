"""All posteriors of some evidence: cut into shards that may be sampled anywhere, and merged."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import joblib
import numpy as np

from intentinf.bayes.config import (
    SAMPLERS,
    FilterConfig,
    InferenceConfig,
    NoSamplerConfig,
    SamplerChoice,
    StanConfig,
)
from intentinf.bayes.evidence import Evidence
from intentinf.bayes.own_evidence import check_log_p
from intentinf.bayes.posteriors import Posteriors
from intentinf.bayes.probability import resolve_prior
from intentinf.bayes.sampler import (
    ESTIMATE_NAMES,
    Estimates,
    NoSampler,
    PrefixSet,
    Sampler,
    distinct_prefixes,
    relative_evidence,
)
from intentinf.data.ragged import prefix_lengths
from intentinf.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

logger = logging.getLogger(__name__)

WORTH_WORKERS_SECONDS = 2.0  # less work than this is done sooner than a worker starts


def sampler_of(choice: SamplerChoice) -> Sampler:
    """Ready to run: Stan is compiled and a GPU found now, so that neither can fail later."""
    if isinstance(choice, str) and choice in SAMPLERS:
        choice = SAMPLERS[choice]()
    if isinstance(choice, StanConfig):
        from intentinf.bayes.stan.nuts import StanSampler

        return StanSampler(choice)
    if isinstance(choice, FilterConfig):
        from intentinf.bayes.filter.refinement import FilterSampler

        return FilterSampler(choice)
    if isinstance(choice, NoSamplerConfig):
        return NoSampler()
    if not isinstance(choice, Sampler):
        raise InputError(
            f"There is no sampler {choice!r}; choose {', '.join(SAMPLERS)}, or subclass "
            "intentinf.bayes.sampler.Sampler."
        )
    return choice


@dataclass(frozen=True, eq=False)
class Shard:
    """Its result depends on these fields alone, and not on who samples it or when."""

    prefixes: PrefixSet
    drawn: np.ndarray  # the prefixes whose draws may be wanted
    sampler: Sampler
    alpha: float
    seed: tuple[int, int]

    def sample(self) -> Estimates:
        estimates = self.sampler.sample(self.prefixes, self.alpha, np.random.default_rng(self.seed))
        if estimates.draws is not None:
            estimates.draws = estimates.draws[self.drawn]
        return estimates


class Sampling:
    def __init__(
        self, evidence: Evidence, inference: InferenceConfig, sampler: Sampler, seed: int
    ) -> None:
        if seed < 0:
            raise InputError(f"seed is {seed}; it cannot be negative.")
        check_log_p(evidence.log_p)
        self.evidence, self.inference, self.sampler, self.seed = evidence, inference, sampler, seed
        self.prior = resolve_prior(inference.prior, evidence.intentions, evidence.prior)
        self.n_observed = prefix_lengths(evidence.log_p.lengths, inference.fractions)
        if isinstance(sampler, NoSampler):  # One prefix, which nobody samples, stands for all.
            self.prefixes = PrefixSet(evidence.log_p, np.zeros(1, dtype=int), np.ones(1, dtype=int))
            self._places = np.zeros_like(self.n_observed)
        else:
            p = evidence.log_p.like(relative_evidence(evidence.log_p.values))
            self.prefixes, self._places = distinct_prefixes(p, self.n_observed)
        self.members, self._seconds = sampler.divide(self.prefixes)
        self._is_drawn = np.zeros(len(self.prefixes), dtype=bool)
        self._is_drawn[self._places[:, -1]] = sampler.keep_draws > 0

    def shard(self, number: int) -> Shard:
        members = self.members[number]
        return Shard(
            self.prefixes.take(members),
            self._is_drawn[members],
            self.sampler,
            float(self.inference.alpha),
            (int(self.seed), number),
        )

    def workers_for(self, shards: Sequence[int]) -> int:
        """Also tells the user how long these shards will take."""
        if not shards:
            return 1
        seconds = sum(self._seconds[self.members[number]].sum() for number in shards)
        is_worth_it = seconds > WORTH_WORKERS_SECONDS and self.sampler.uses_cores
        workers = min(joblib.cpu_count(), len(shards)) if is_worth_it else 1
        left = f" ({len(shards)} of {len(self.members)} shards left)"
        logger.info(
            "Sampling %s distinct posteriors with sampler=%s%s: about %s on %s",
            f"{len(self.prefixes):,}",
            self.sampler.name,
            left if len(shards) < len(self.members) else "",
            _duration(seconds / workers),
            f"{workers} cores" if workers > 1 else "1 core",
        )
        return workers

    def merge(self, results: Iterable[Estimates]) -> Posteriors:
        """From each shard's estimates, in order. Only the worst draws so far stay in memory."""
        whole = Estimates.blank(len(self.prefixes), self.prefixes.n_intentions)
        draws: dict[int, np.ndarray] = {}

        def badness(prefix: int) -> tuple[bool, float]:
            return whole.flagged[prefix], np.nan_to_num(whole.rhat[prefix].max(), nan=np.inf)

        for members, part in zip(self.members, results, strict=True):
            for name in ESTIMATE_NAMES:
                getattr(whole, name)[members] = getattr(part, name)
            if part.draws is not None:
                drawn = members[self._is_drawn[members]].tolist()
                draws.update(zip(drawn, map(np.copy, part.draws), strict=True))
                worst = sorted(draws, key=badness, reverse=True)[: self.sampler.keep_draws]
                draws = {prefix: draws[prefix] for prefix in worst}

        by_sequence = {}
        for name in ESTIMATE_NAMES:
            values = getattr(whole, name)
            # Without chains the diagnostics are all NaN, which need take no memory.
            blank = np.broadcast_to(np.nan, self._places.shape + values.shape[1:])
            by_sequence[name] = blank if np.isnan(values).all() else values[self._places]
        if flagged := by_sequence["flagged"].sum():
            logger.warning("%d posteriors still fail the sampler's checks and are flagged", flagged)
        return Posteriors(
            self.evidence,
            tuple(self.inference.fractions),
            self.prior,
            float(self.inference.alpha),
            self.sampler.name,
            self.n_observed,
            **by_sequence,
            draws=self._dataset(draws) if draws else None,
        )

    def _dataset(self, draws: dict[int, np.ndarray]) -> "xr.Dataset":
        import xarray as xr

        last = self._places[:, -1]
        chosen = np.concatenate([np.flatnonzero(last == prefix) for prefix in draws])
        chosen = chosen[: self.sampler.keep_draws]
        share = np.stack([draws[prefix] for prefix in last[chosen]], axis=2)
        coordinates = {
            "chain": np.arange(share.shape[0]),
            "draw": np.arange(share.shape[1]),
            "sequence": self.evidence.table["sequence_id"].to_numpy(dtype=object)[chosen],
            "intention": list(self.evidence.intentions),
        }
        attributes = {"fraction": self.inference.fractions[-1]}
        return xr.Dataset({"share": (tuple(coordinates), share)}, coordinates, attributes)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
