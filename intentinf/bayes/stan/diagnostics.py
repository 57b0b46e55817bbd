"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021), through ArviZ."""

import logging
import warnings
from collections.abc import Callable
from functools import cache
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import xarray as xr
from scipy.special import ndtri

from intentinf.bayes.config import StanConfig
from intentinf.environment import changed

_RANK_BINS = 20


class Diagnostics(NamedTuple):
    rhat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray


@cache
def import_arviz() -> ModuleType:
    """ArviZ 0.23 prints a notice on import, and keeps its date in the user's cache.

    Processes race on that file, and the home may be read-only, so it gets a cache to itself.
    """
    logging.getLogger("arviz").setLevel(logging.WARNING)
    matplotlib.get_cachedir()  # which is remembered, so its fonts stay where they are
    with (
        TemporaryDirectory() as folder,
        changed({"XDG_CACHE_HOME": folder}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", category=FutureWarning, message=r"\s*ArviZ is undergoing")
        import arviz
    return arviz


def diagnose(draws: np.ndarray) -> Diagnostics:
    """For draws by variable, chain and draw.

    Equal to ArviZ's `rank`, `bulk` and `tail` methods. Those spend most of their time ranking, so
    the ranking is done here, once and for all variables together.
    """
    az = import_arviz()
    half = draws.shape[-1] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    bulk = _normal_scores(split)
    folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    below = split <= np.quantile(draws, (0.05, 0.95), axis=(1, 2), keepdims=True)

    def by_arviz(statistic: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
        data = xr.Dataset({"x": (("kind", "variable", "chain", "draw"), np.array(arrays, float))})
        return statistic(data, method="identity")["x"].to_numpy()

    with np.errstate(divide="ignore", invalid="ignore"):
        rhat, ess = by_arviz(az.rhat, bulk, folded), by_arviz(az.ess, bulk, *below)
    return Diagnostics(rhat.max(axis=0), ess[0], ess[1:].min(axis=0))


def passes(rhat: np.ndarray, bulk: np.ndarray, tail: np.ndarray, config: StanConfig) -> np.ndarray:
    return (rhat < config.max_rhat) & (bulk >= config.min_ess) & (tail >= config.min_ess)


def rank_counts(draws: np.ndarray) -> np.ndarray:
    """For variables × chains × draws: how many of a chain's draws fall in each bin of ranks."""
    n_variables, n_chains, n_draws = draws.shape
    chains = draws.reshape(n_variables, -1).argsort() // n_draws
    bins = np.arange(chains.shape[1]) * _RANK_BINS // chains.shape[1]
    cells = (np.arange(n_variables)[:, None] * n_chains + chains) * _RANK_BINS + bins
    counts = np.bincount(cells.ravel(), minlength=n_variables * n_chains * _RANK_BINS)
    return counts.reshape(n_variables, n_chains, _RANK_BINS)


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """Each variable's ranks, with ties averaged, as quantiles of the normal distribution."""
    flat = draws.reshape(len(draws), -1)
    size = flat.shape[1]
    order = flat.argsort(axis=1)
    rising = np.take_along_axis(flat, order, axis=1)
    firsts = np.flatnonzero(np.diff(rising, axis=1, prepend=-np.inf))
    ties = np.diff(firsts, append=flat.size)
    # An average rank is a whole number or a half, so one table holds every score.
    table = ndtri((1 + np.arange(2 * size - 1) / 2 - 3 / 8) / (size + 1 / 4))
    scores = np.empty_like(flat)
    in_order = np.repeat(table[2 * (firsts % size) + ties - 1], ties).reshape(flat.shape)
    np.put_along_axis(scores, order, in_order, axis=1)
    return scores.reshape(draws.shape)
