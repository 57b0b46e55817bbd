"""All posteriors of some evidence: cut into shards that may be sampled anywhere, and merged."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
import pandas as pd

from intentinf.bayes.config import (
    SAMPLERS,
    FilterConfig,
    InferenceConfig,
    NoSamplerConfig,
    SamplerChoice,
    StanConfig,
    study_config,
)
from intentinf.bayes.evidence import Evidence, column_named
from intentinf.bayes.own_evidence import check_log_p
from intentinf.bayes.posteriors import FilterCheck, Posteriors, Suspect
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
_SUSPECTS = 3
_SPARE_DRAWS = 50  # sequences beyond those to be saved, so that the worst are among those kept


def sampler_of(choice: SamplerChoice) -> Sampler:
    """Ready to run: Stan is compiled and a GPU found now, so that neither can fail later."""
    if isinstance(choice, str) and choice in SAMPLERS:
        choice = SAMPLERS[choice]()
    if config := study_config(choice):
        from intentinf.bayes.stan.study import pooled_program
        from intentinf.bayes.stan.toolchain import compiled

        compiled(pooled_program(config))
        choice = FilterConfig(device="cpu")  # for the shares that are scored, which read no label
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
    whole: np.ndarray  # which prefixes are at their sequence's last fraction
    n_drawn: int  # how many of those, the worst, keep their draws; flagged ones always do
    sampler: Sampler
    alpha: float
    seed: tuple[int, int]

    def sample(self) -> Estimates:
        estimates = self.sampler.sample(self.prefixes, self.alpha, np.random.default_rng(self.seed))
        if estimates.draws is not None:
            worst = (whole := np.flatnonzero(self.whole))[estimates.worst_first(whole)]
            estimates.drawn = worst[: max(self.n_drawn, estimates.flagged[worst].sum())]
            estimates.draws = estimates.draws[estimates.drawn]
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
        self._is_last = np.zeros(len(self.prefixes), dtype=bool)
        self._is_last[self._places[:, -1]] = sampler.keep_draws > 0
        self._is_sampled = np.ones(len(self.prefixes), dtype=bool)
        self.members, self._samplers, self.seconds = (
            list[np.ndarray](),
            list[Sampler](),
            list[float](),
        )
        if len(self.prefixes) > sampler.max_posteriors:
            # It takes those of the sampler too, so that each checks the other.
            self._add_shards(sampler_of(FilterConfig(device="cpu")), np.arange(len(self.prefixes)))
            self._is_sampled = self._spread(int(sampler.max_posteriors))
        self._add_shards(sampler, np.flatnonzero(self._is_sampled))
        wanted = sampler.keep_draws + _SPARE_DRAWS
        self._part_drawn = wanted / max(wanted, self._is_last[self._is_sampled].sum())

    def shard(self, number: int) -> Shard:
        members = self.members[number]
        return Shard(
            self.prefixes.take(members),
            self._is_last[members],
            math.ceil(self._part_drawn * self._is_last[members].sum()),
            self._samplers[number],
            float(self.inference.alpha),
            (int(self.seed), number),
        )

    def workers_for(self, shards: Sequence[int]) -> int:
        """Also tells the user how long these shards will take."""
        if not shards:
            return 1
        seconds = sum(self.seconds[number] for number in shards)
        is_worth_it = seconds > WORTH_WORKERS_SECONDS and self.sampler.uses_cores
        workers = min(joblib.cpu_count(), len(shards)) if is_worth_it else 1
        left = f" ({len(shards)} of {len(self.members)} shards left)"
        rest = f", and {(~self._is_sampled).sum():,} more with the filter"
        logger.info(
            "Sampling %s distinct posteriors with sampler=%s%s%s: about %s on %s",
            f"{self._is_sampled.sum():,}",
            self.sampler.name,
            "" if self._is_sampled.all() else rest,
            left if len(shards) < len(self.members) else "",
            _duration(seconds / workers),
            f"{workers} cores" if workers > 1 else "1 core",
        )
        return workers

    def merge(self, results: Iterable[Estimates]) -> Posteriors:
        """From each shard's estimates, in order. Only the worst draws so far stay in memory."""
        whole = Estimates.blank(len(self.prefixes), self.prefixes.n_intentions)
        draws: dict[int, np.ndarray] = {}
        ranks: dict[int, np.ndarray] = {}
        gaps = []
        for members, sampler, part in zip(self.members, self._samplers, results, strict=True):
            if sampler is self.sampler and not self._is_sampled.all():
                gaps.append(_gaps(part, whole.share_mean[members], whole.error[members]))
            for name in ESTIMATE_NAMES:
                getattr(whole, name)[members] = getattr(part, name)
            if part.ranks is not None:
                ranks.update(zip(members.tolist(), part.ranks, strict=True))
                ranks = _worst(ranks, whole, _SUSPECTS)
            if part.draws is not None:
                drawn = members[part.drawn].tolist()
                draws.update(zip(drawn, map(np.copy, part.draws), strict=True))
                draws = _worst(draws, whole, self.sampler.keep_draws)
        check = FilterCheck.of(*np.concatenate(gaps, axis=1)) if gaps else None
        if check and not check.agrees:
            logger.warning("%s", check)

        by_sequence: dict[str, Any] = {}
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
            by_filter=~self._is_sampled[self._places],
            filter_check=check,
            suspects=list(map(self._suspect, ranks, ranks.values())),
        )

    def _suspect(self, prefix: int, ranks: np.ndarray) -> Suspect:
        sequence, fraction = np.argwhere(self._places == prefix)[0].tolist()
        return Suspect(sequence, fraction, ranks)

    def _add_shards(self, sampler: Sampler, chosen: np.ndarray) -> None:
        shards, seconds = sampler.divide(self.prefixes.take(chosen))
        self.members += [chosen[shard] for shard in shards]
        self._samplers += [sampler] * len(shards)
        self.seconds += [seconds[shard].sum() for shard in shards]

    def _spread(self, most: int) -> np.ndarray:
        """Which prefixes make up whole sequences that are taken from each split and intention in
        turn. A lone sequence with too many gives its longest."""
        table = self.evidence.table.reset_index(drop=True)
        shuffled = table.sample(frac=1, random_state=np.random.default_rng(self.seed))
        turns = shuffled.groupby(["split", "true_intention"]).cumcount()
        places = self._places[turns.sort_values(kind="stable").index, ::-1]
        one_too_many = np.sort(np.unique(places, return_index=True)[1])[most]
        n_whole = one_too_many // places.shape[1]
        chosen = places[:n_whole] if n_whole else places[0, :one_too_many]
        return np.isin(np.arange(len(self.prefixes)), chosen)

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


def _worst(by_prefix: dict[int, np.ndarray], whole: Estimates, most: int) -> dict[int, np.ndarray]:
    kept = np.array(list(by_prefix), dtype=int)
    return {prefix: by_prefix[prefix] for prefix in kept[whole.worst_first(kept)[:most]].tolist()}


def _gaps(sampled: Estimates, mean: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Between two estimates of the mean shares, and a bound on what chance would make of them."""
    widest = np.sqrt(mean * (1 - mean).clip(min=0))  # standard deviation of a share with that mean
    return np.stack([sampled.share_mean - mean, np.hypot(sampled.error, error)[:, None] * widest])


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def with_column(
    choice: SamplerChoice, table: pd.DataFrame, aliases: Mapping[str, str]
) -> SamplerChoice:
    """With `pool_by` as the table of sequences spells it."""
    if (config := study_config(choice)) is None:
        return choice
    column = column_named(str(config.pool_by), table, aliases, "sampler.pool_by")
    return replace(config, pool_by=column)
