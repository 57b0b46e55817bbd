"""The Bayesian stage over files: plan, sample each shard anywhere and in any order, merge."""

import hashlib
import logging
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import joblib
import numpy as np

from intentinf.atomic import atomic
from intentinf.bayes.compilation import compiled, stan_source
from intentinf.bayes.config import InferenceConfig, SamplerConfig, StanConfig
from intentinf.bayes.draws import worst_draws
from intentinf.bayes.evidence import Evidence
from intentinf.bayes.evidence_file import load_evidence, save_evidence
from intentinf.bayes.own_evidence import check_log_p
from intentinf.bayes.posteriors import Posteriors
from intentinf.bayes.prefix_set import (
    ESTIMATE_NAMES,
    PrefixSet,
    distinct_prefixes,
    relative_evidence,
)
from intentinf.bayes.prior import resolve_prior
from intentinf.bayes.processes import run_jobs
from intentinf.bayes.shards import Plan, read_arrays, write_arrays
from intentinf.data.prefixes import prefix_lengths
from intentinf.data.ragged import Ragged
from intentinf.errors import InputError, IntentinfError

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
    prior = resolve_prior(inference.prior, evidence.intentions, evidence.prior)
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
    # The same settings can be cut otherwise by a GPU, or by another release.
    identity["their division into shards"] = _digest(*shards, np.array([*map(len, shards)]))
    _refuse_other_work(folder, identity)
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
    sampler = planned.sampler
    seconds = sum(planned.shard_seconds[index] for index in pending)
    workers = 1
    if seconds > WORTH_WORKERS_SECONDS and _implementation(sampler).uses_cores(sampler):
        workers = min(joblib.cpu_count(), len(pending))
    logger.info(
        "Sampling %s distinct posteriors with sampler=%s%s: about %s on %s",
        f"{planned.n_posteriors:,}",
        sampler.name,
        f" ({len(pending)} of {planned.n_shards} shards left)" * (len(pending) < planned.n_shards),
        _duration(seconds / workers),
        f"{workers} cores" if workers > 1 else "1 core",
    )
    executable = _executable(planned)
    run_jobs([partial(_sample, planned, index, executable) for index in pending], workers)


def merge(folder: Path, evidence: Evidence | None = None) -> Posteriors:
    """Gather the shards. Passing the planned evidence saves reading a second copy."""
    planned = Plan.read(folder)
    if pending := planned.pending:
        raise IntentinfError(
            f"{len(pending)} of {planned.n_shards} shards in {folder} are not sampled yet; "
            "run the command again to finish them."
        )
    evidence = evidence or load_evidence(folder / "evidence.npz")
    index, n_observed = read_arrays(folder / "index.npz", ["index", "n_observed"]).values()
    rows = np.argsort(_gather(planned, "members"))[index]
    by_sequence = {}
    for name in ESTIMATE_NAMES:
        values = _gather(planned, name)
        # Without chains the diagnostics are all NaN, which need take no memory.
        blank = np.broadcast_to(np.nan, rows.shape + values.shape[1:])
        by_sequence[name] = blank if np.isnan(values).all() else values[rows]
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
        draws=worst_draws(planned, evidence, index[:, -1], by_sequence),
    )


def _gather(planned: Plan, name: str) -> np.ndarray:
    results = map(planned.result, range(planned.n_shards))
    return np.concatenate([read_arrays(result, [name])[name] for result in results])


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
