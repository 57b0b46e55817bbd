"""The share posterior by Stan's NUTS, checked, and sampled again where the checks fail."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from intentinf.bayes.config import StanConfig
from intentinf.bayes.processes import scratch_folder
from intentinf.bayes.sampler import Estimates, PrefixSet, Sampler
from intentinf.bayes.stan.toolchain import compiled, import_cmdstanpy, stan_source
from intentinf.errors import InputError, IntentinfError

# Parameters in one fit. Fewer pay more overhead each; more need longer trajectories.
FIT_WIDTH = 48
SHARD_SECONDS = 1.0


class StanSampler(Sampler):
    def __init__(self, config: StanConfig) -> None:
        self.config, self.name, self.keep_draws = config, config.name, config.keep_draws
        if config.stan_file is None:  # The filter cannot stand in for another model.
            self.max_posteriors = config.max_posteriors
        self.program = stan_source(config.stan_file)
        compiled(self.program)

    def divide(self, prefixes: PrefixSet) -> tuple[list[np.ndarray], np.ndarray]:
        config, n = self.config, prefixes.n_intentions
        iterations = config.chains * (config.warmup + config.draws)
        seconds = iterations * 1.3e-7 * (11 * n + (0.8 + 0.1 * n) * prefixes.n_observed)
        shards: list[np.ndarray] = []
        for members in _fits(np.argsort(prefixes.n_observed, kind="stable"), n):
            if shards and seconds[shards[-1]].sum() < SHARD_SECONDS:
                shards[-1] = np.concatenate([shards[-1], members])
            else:
                shards.append(members)
        return shards, seconds

    def sample(self, prefixes: PrefixSet, alpha: float, rng: np.random.Generator) -> Estimates:
        config, n, executable = self.config, prefixes.n_intentions, compiled(self.program)
        estimates = Estimates.blank(len(prefixes), n)
        draws = np.empty((len(prefixes), n, config.chains, config.draws))
        groups = _fits(np.arange(len(prefixes)), n)
        for attempt in range(config.retries + 1):
            for group in groups:
                data = stan_data([prefixes[index] for index in group], alpha)
                seed = int(rng.integers(2**31))
                result = fit(executable, data, careful(config, attempt), seed, thin=2**attempt)
                if result.share.shape != draws[group].shape:
                    raise InputError("sampler.stan_file must output `array[P] vector[N] share`.")
                draws[group], estimates.divergences[group] = result
            _summarise(draws, np.concatenate(groups), estimates, config)
            estimates.resampled[np.concatenate(groups)] = attempt > 0
            # A divergence is a whole fit's. Alone, a posterior answers only for its own.
            groups = list(np.flatnonzero(estimates.flagged)[:, None])
            if not groups:
                break
        estimates.draws = np.moveaxis(draws, 1, -1).astype(np.float32)
        return estimates


def careful(config: StanConfig, attempt: int) -> StanConfig:
    """A retry takes smaller steps, in chains that are longer and thinned to as many draws."""
    return replace(config, adapt_delta=1 - (1 - config.adapt_delta) / 4**attempt)


def _fits(members: np.ndarray, n_intentions: int) -> list[np.ndarray]:
    size = math.ceil(FIT_WIDTH / n_intentions)
    return np.split(members, range(size, len(members), size))


def _summarise(draws: np.ndarray, rows: np.ndarray, out: Estimates, config: StanConfig) -> None:
    from intentinf.bayes.stan.diagnostics import (  # only where chains run
        diagnose,
        passes,
        rank_counts,
    )

    share = draws[rows]
    out.share_mean[rows] = share.mean(axis=(2, 3))
    out.share_q05[rows], out.share_q95[rows] = np.quantile(share, (0.05, 0.95), axis=(2, 3))
    rhat, bulk, tail = np.reshape(diagnose(share.reshape(-1, *share.shape[2:])), (3, len(rows), -1))
    out.rhat[rows], out.ess_bulk[rows], out.ess_tail[rows] = rhat, bulk, tail
    out.error[rows] = np.sqrt(np.mean(1 / bulk, axis=1))
    out.flagged[rows] = ~passes(rhat, bulk, tail, config).all(axis=1) | (out.divergences[rows] > 0)
    counts = rank_counts(share[np.arange(len(rows)), rhat.argmax(axis=1)])
    if out.ranks is None:
        out.ranks = np.zeros((len(draws), *counts.shape[1:]), dtype=np.int32)
    out.ranks[rows] = counts


class Fit(NamedTuple):
    share: np.ndarray  # in the shape that the program gives it, then by chain and draw
    divergences: int


def stan_data(evidence: Sequence[np.ndarray], alpha: float) -> dict[str, Any]:
    """The data block of stan_models/share.stan, for the posteriors of these L×N arrays."""
    stacked = np.concatenate(evidence)
    return {
        "P": len(evidence),
        "N": stacked.shape[1],
        "K": len(stacked),
        "L": [len(p) for p in evidence],
        # Next to a row's 1 such entries change no digit, and their products are slow subnormals.
        "p": np.where(stacked < 1e-200, 0, stacked).tolist(),
        "alpha": alpha,
    }


def fit(
    executable: Path, data: Mapping[str, Any], config: StanConfig, seed: int, thin: int = 1
) -> Fit:
    """The chains run one after another, since the shards already fill the cores."""
    draws, divergences = run_chains(executable, data, config, seed, thin)
    if "z" in draws and stan_source(config.stan_file) == stan_source(None):
        mass = np.logaddexp(0, draws["z"].reshape(config.chains, -1, data["P"], data["N"])) ** 2
        draws["share"] = mass / mass.sum(axis=-1, keepdims=True)
    if "share" not in draws:
        raise InputError("sampler.stan_file must output `array[P] vector[N] share`.")
    return Fit(np.moveaxis(draws["share"], (0, 1), (-2, -1)), divergences)


def run_chains(
    executable: Path,
    data: Mapping[str, Any],
    config: StanConfig,
    seed: int,
    thin: int = 1,
    at_once: int = 1,
) -> tuple[dict[str, np.ndarray], int]:
    """Each variable by chain, draw and its own axes, and the number of divergences."""
    cmdstanpy = import_cmdstanpy()
    with scratch_folder() as folder:
        (folder / "data.json").write_text(json.dumps(data))
        try:
            result = cmdstanpy.CmdStanModel(exe_file=executable).sample(
                folder / "data.json",
                chains=config.chains,
                parallel_chains=min(at_once, config.chains),
                seed=seed,
                iter_warmup=config.warmup * thin,
                iter_sampling=config.draws * thin,
                thin=thin,
                adapt_delta=config.adapt_delta,
                output_dir=folder,
                sig_figs=6,
                refresh=10**9,
                show_progress=False,
                force_one_process_per_chain=True,
            )
            variables = result.stan_variables()
        except (RuntimeError, ValueError) as error:
            raise IntentinfError(_failure(str(error), folder)) from error
    if result.divergences is None or not variables:
        raise InputError("sampler.stan_file must have parameters to sample.")
    by_chain = {
        name: values.reshape(config.chains, config.draws, *values.shape[1:])
        for name, values in variables.items()
    }
    return by_chain, int(result.divergences.sum())


def _failure(report: str, folder: Path) -> str:
    """Stan's own last words. CmdStanPy passes on only some of them."""
    found = re.search(r"retcodes=\[(.*?)\]", report)
    statuses = [int(status) for status in found[1].split(",")] if found else []
    if not any(statuses):
        return f"Stan left no usable output; is the disk of {folder.parent} full? ({report})"
    chain, status = next((chain, status) for chain, status in enumerate(statuses, 1) if status)
    if status < 0:
        return f"Stan was ended by signal {-status} (out of memory?); run the command again."
    console = "".join(
        log.read_text(errors="replace") for log in folder.glob(f"*stdout_{chain}.txt")
    )
    # CmdStan first echoes its arguments, the last of which is num_threads.
    lines = re.split(r"num_threads = .*", console)[-1].splitlines()
    distinct = list(dict.fromkeys(line.strip() for line in lines if line.strip()))
    return f"Stan failed with status {status}: {' '.join(distinct[-6:])}"
