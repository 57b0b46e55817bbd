"""The share posterior by Stan's NUTS, checked, and sampled again where the checks fail."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from intentinf.bayes.config import StanConfig
from intentinf.bayes.diagnostics import diagnose
from intentinf.bayes.prefix_set import Estimates, PrefixSet
from intentinf.bayes.stan_fit import fit, stan_data
from intentinf.errors import InputError

# Parameters in one fit. Fewer pay more overhead each; more need longer trajectories.
FIT_WIDTH = 24
SHARD_SECONDS = 1.0


def divide(prefixes: PrefixSet, config: StanConfig) -> tuple[list[np.ndarray], list[float]]:
    """The prefixes of each shard, and about how long it takes."""
    iterations = config.chains * (config.warmup + config.draws)
    n = prefixes.n_intentions
    seconds = iterations * 1e-7 * (11 * n + (0.8 + 0.1 * n) * prefixes.n_observed)
    fits = _fits(np.argsort(prefixes.n_observed, kind="stable"), n)
    shards: list[np.ndarray] = []
    for members in fits:
        if shards and seconds[shards[-1]].sum() < SHARD_SECONDS:
            shards[-1] = np.concatenate([shards[-1], members])
        else:
            shards.append(members)
    return shards, [float(seconds[members].sum()) for members in shards]


def uses_cores(config: StanConfig) -> bool:
    return True


def sample(
    prefixes: PrefixSet,
    alpha: float,
    config: StanConfig,
    rng: np.random.Generator,
    executable: Path,
) -> tuple[Estimates, np.ndarray]:
    """The estimates, and the draws by prefix, chain, draw and intention."""
    n = prefixes.n_intentions
    estimates = Estimates.blank(len(prefixes), n)
    draws = np.empty((len(prefixes), n, config.chains, config.draws))
    groups = _fits(np.arange(len(prefixes)), n)
    for attempt in range(config.retries + 1):
        # More care: smaller steps, and longer chains thinned to the same number of draws.
        careful = replace(config, adapt_delta=1 - (1 - config.adapt_delta) / 4**attempt)
        for group in groups:
            data = stan_data([prefixes[index] for index in group], alpha)
            result = fit(executable, data, careful, int(rng.integers(2**31)), thin=2**attempt)
            if result.share.shape != draws[group].shape:
                raise InputError("sampler.stan_file must output `array[P] vector[N] share`.")
            draws[group], estimates.divergences[group] = result
        _summarise(draws, np.concatenate(groups), estimates, config)
        estimates.resampled[np.concatenate(groups)] = attempt > 0
        # A divergence is a whole fit's. Alone, a posterior answers only for its own.
        groups = list(np.flatnonzero(estimates.flagged)[:, None])
        if not groups:
            break
    return estimates, np.moveaxis(draws, 1, -1).astype(np.float32)


def _fits(members: np.ndarray, n_intentions: int) -> list[np.ndarray]:
    size = math.ceil(FIT_WIDTH / n_intentions)
    return np.split(members, range(size, len(members), size))


def _summarise(draws: np.ndarray, rows: np.ndarray, out: Estimates, config: StanConfig) -> None:
    share = draws[rows]
    out.share_mean[rows] = share.mean(axis=(2, 3))
    out.share_q05[rows], out.share_q95[rows] = np.quantile(share, (0.05, 0.95), axis=(2, 3))
    rhat, bulk, tail = np.reshape(diagnose(share.reshape(-1, *share.shape[2:])), (3, len(rows), -1))
    out.rhat[rows], out.ess_bulk[rows], out.ess_tail[rows] = rhat, bulk, tail
    out.error[rows] = np.sqrt(np.mean(1 / bulk, axis=1))
    passes = (rhat < config.max_rhat) & (bulk >= config.min_ess) & (tail >= config.min_ess)
    out.flagged[rows] = ~passes.all(axis=1) | (out.divergences[rows] > 0)
