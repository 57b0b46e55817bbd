"""The Bayesian stage over files: plan, sample each shard anywhere and in any order, merge."""

import hashlib
import logging
import os
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
from rich.console import Console
from rich.progress import track

from intentinf.atomic import atomic
from intentinf.bayes.compilation import compiled, stan_source
from intentinf.bayes.config import InferenceConfig, SamplerConfig, StanConfig
from intentinf.bayes.evidence import Evidence
from intentinf.bayes.evidence_file import load_evidence, save_evidence
from intentinf.bayes.own_evidence import check_log_p
from intentinf.bayes.posteriors import Posteriors
from intentinf.bayes.prefix_set import (
    ESTIMATE_NAMES,
    Estimates,
    PrefixSet,
    distinct_prefixes,
    relative_evidence,
)
from intentinf.bayes.prior import resolve_prior
from intentinf.bayes.processes import end_with_parent, unwinding_on_sigterm
from intentinf.bayes.shards import Plan, read_arrays, write_arrays
from intentinf.data.prefixes import prefix_lengths
from intentinf.data.ragged import Ragged
from intentinf.errors import InputError, IntentinfError

if TYPE_CHECKING:
    import xarray as xr

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
# Less work than this is done sooner than a worker starts.
WORTH_WORKERS_SECONDS = 2.0


def plan(
    evidence: Evidence, inference: InferenceConfig, sampler: SamplerConfig, seed: int, folder: Path
) -> Plan:
    """Cut the work into shards. Planning the same work again keeps the finished ones."""
    if seed < 0:
        raise InputError(f"seed is {seed}; it cannot be negative.")
    check_log_p(evidence.log_p)
    prior = resolve_prior(inference.prior, evidence.intentions)
    settings = asdict(sampler)
    program = b""
    if isinstance(sampler, StanConfig):
        # The folder gets its own copy, so shards do not depend on where the user's file is.
        program, settings["stan_file"] = stan_source(sampler.stan_file), None
    identity = {
        "format": FORMAT_VERSION,
        "evidence": _digest(evidence.log_p.values, evidence.log_p.offsets),
        "fractions": list(inference.fractions),
        "alpha": float(inference.alpha),
        "sampler": settings,
        "Stan program": _digest(np.frombuffer(program, np.uint8)),
        "seed": int(seed),
    }
    _refuse_other_work(folder, identity)

    n_observed = prefix_lengths(evidence.log_p.lengths, inference.fractions)
    p = evidence.log_p.like(relative_evidence(evidence.log_p.values))
    prefixes, index = distinct_prefixes(p, n_observed)
    is_last = np.isin(np.arange(len(prefixes)), index[:, -1])
    shards, seconds = _implementation(sampler).divide(prefixes, sampler)
    planned = Plan(folder, identity, prior.tolist(), len(prefixes), seconds)
    for number, members in enumerate(shards):
        part = prefixes.take(members)
        task = {"p": part.p.values, "offsets": part.p.offsets, "owners": part.owners}
        task |= {"n_observed": part.n_observed, "members": members, "is_last": is_last[members]}
        write_arrays(planned.task(number), task)
    write_arrays(folder / "index.npz", {"index": index, "n_observed": n_observed})
    save_evidence(evidence, folder / "evidence.npz")
    if program:
        compiled(program)
        with atomic(folder / "program.stan") as draft:
            draft.write_bytes(program)
    planned.write()
    return planned


def sample_shard(folder: Path, index: int) -> None:
    """Sample one shard, unless it is finished. The result depends on the plan alone."""
    planned = Plan.read(folder)
    if not 0 <= index < planned.n_shards:
        raise InputError(f"There is no shard {index}; the last is {planned.n_shards - 1}.")
    if not planned.is_finished(index):
        _sample(planned, index, _executable(planned))


def sample_pending(folder: Path) -> None:
    """Sample the unfinished shards on all cores."""
    planned = Plan.read(folder.resolve())
    if not (pending := planned.pending):
        return
    seconds = sum(planned.shard_seconds[index] for index in pending)
    in_parallel = seconds > WORTH_WORKERS_SECONDS and _implementation(planned.sampler).uses_cores(
        planned.sampler
    )
    workers = min(joblib.cpu_count(), len(pending)) if in_parallel else 1
    logger.info(
        "Sampling %s distinct posteriors with %s: %s, about %s",
        f"{planned.n_posteriors:,}",
        planned.sampler.name,
        f"{len(pending)} of {planned.n_shards} shards on {workers} core{'s' * (workers > 1)}",
        _duration(seconds / workers),
    )
    executable = _executable(planned)
    console = Console(stderr=True)
    with (
        unwinding_on_sigterm(),
        joblib.parallel_config(
            "loky", inner_max_num_threads=1, initializer=end_with_parent, initargs=(os.getpid(),)
        ),
    ):
        parallel = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)
        done = parallel(joblib.delayed(_sample)(planned, index, executable) for index in pending)
        quiet = not (console.is_terminal or console.is_jupyter) or len(pending) == 1
        for _ in track(done, "Posteriors", len(pending), console=console, disable=quiet):
            pass


def merge(folder: Path) -> Posteriors:
    """Gather the shards."""
    planned = Plan.read(folder)
    if pending := planned.pending:
        raise IntentinfError(
            f"{len(pending)} of {planned.n_shards} shards in {folder} are not sampled yet; "
            "run the command again to finish them."
        )
    evidence = load_evidence(folder / "evidence.npz")
    index, n_observed = read_arrays(folder / "index.npz", ["index", "n_observed"]).values()
    estimates = vars(Estimates.blank(planned.n_posteriors, len(evidence.intentions)))
    for number in range(planned.n_shards):
        result = read_arrays(planned.result(number), ["members", *ESTIMATE_NAMES])
        for name in ESTIMATE_NAMES:
            estimates[name][result["members"]] = result[name]
    by_sequence = {name: estimates.pop(name)[index] for name in ESTIMATE_NAMES}
    if flagged := by_sequence["flagged"].sum():
        logger.warning("%d posteriors still fail the sampler's checks and are flagged", flagged)
    return Posteriors(
        evidence,
        tuple(planned.identity["fractions"]),
        np.array(planned.prior),
        planned.identity["alpha"],
        planned.sampler.name,
        n_observed,
        **by_sequence,
        draws=_worst_draws(planned, evidence, index[:, -1], by_sequence),
    )


def _implementation(sampler: SamplerConfig) -> ModuleType:
    """Imported on demand: Stan's needs ArviZ and the filter torch, a second or so each."""
    return import_module(f"intentinf.bayes.{sampler.name}")


def _executable(planned: Plan) -> Path | None:
    if not isinstance(planned.sampler, StanConfig):
        return None
    return compiled((planned.folder / "program.stan").read_bytes())


def _sample(planned: Plan, index: int, executable: Path | None) -> None:
    names = ["p", "offsets", "owners", "n_observed", "members", "is_last"]
    task = read_arrays(planned.task(index), names)
    prefixes = PrefixSet(Ragged(task["p"], task["offsets"]), task["owners"], task["n_observed"])
    sampler, alpha = planned.sampler, planned.identity["alpha"]
    rng = np.random.default_rng([planned.identity["seed"], index])
    result = {"members": task["members"]}
    if isinstance(sampler, StanConfig):
        estimates, draws = _implementation(sampler).sample(
            prefixes, alpha, sampler, rng, executable
        )
        kept = task["is_last"] & (sampler.keep_draws > 0)
        result |= {"drawn": task["members"][kept], "draws": draws[kept]}
    else:
        estimates = _implementation(sampler).sample(prefixes, alpha, sampler, rng)
    write_arrays(planned.result(index), result | vars(estimates))


def _worst_draws(
    planned: Plan, evidence: Evidence, last: np.ndarray, estimates: dict[str, np.ndarray]
) -> "xr.Dataset | None":
    sampler = planned.sampler
    if not isinstance(sampler, StanConfig) or not sampler.keep_draws:
        return None
    import xarray as xr

    rhat, flagged = estimates["rhat"][:, -1].max(axis=1), estimates["flagged"][:, -1]
    chosen = np.lexsort((-np.nan_to_num(rhat, nan=np.inf), ~flagged))[: sampler.keep_draws]
    shape = (sampler.chains, sampler.draws, len(chosen), len(evidence.intentions))
    share = np.empty(shape, np.float32)
    for number in range(planned.n_shards):
        drawn = read_arrays(planned.result(number), ["drawn"])["drawn"]
        places, rows = np.nonzero(last[chosen, None] == drawn)
        if len(rows):
            draws = read_arrays(planned.result(number), ["draws"])["draws"]
            share[:, :, places] = np.moveaxis(draws[rows], 0, 2)
    coordinates = {
        "chain": np.arange(sampler.chains),
        "draw": np.arange(sampler.draws),
        "sequence": evidence.sequences["sequence_id"].to_numpy(dtype=object)[chosen],
        "intention": list(evidence.intentions),
    }
    attributes = {"fraction": planned.identity["fractions"][-1]}
    return xr.Dataset({"share": (tuple(coordinates), share)}, coordinates, attributes)


def _refuse_other_work(folder: Path, identity: dict[str, Any]) -> None:
    if not any(folder.glob("results/[0-9]*.npz")):
        return
    earlier = Plan.read(folder).identity
    if differences := [key for key in identity if identity[key] != earlier.get(key)]:
        raise InputError(
            f"{folder} holds posteriors that differ in {' and '.join(differences)}; "
            "choose another output_dir, or delete that folder."
        )


def _digest(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
