"""The sampler's shards as jobs that resume: on this machine's cores, or on Hydra's launcher."""

import hashlib
import logging
import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig

from intentinf.atomic import atomic
from intentinf.bayes.pooled import PooledShares
from intentinf.bayes.posteriors import Posteriors
from intentinf.bayes.processes import in_workers
from intentinf.bayes.sampler import Estimates
from intentinf.bayes.sampling import Sampling, Shard
from intentinf.errors import IntentinfError
from intentinf.pipeline import console
from intentinf.pipeline.settings import fingerprint
from intentinf.pipeline.work import is_done, run_once

if TYPE_CHECKING:
    from intentinf.bayes.stan.study import Study, StudyFit

logger = logging.getLogger(__name__)

ESTIMATES, PARCEL, FIT = "estimates.npz", "shard.pickle", "fit.pickle"
# Calls the function once in each of that many jobs, with the job's number.
Launcher = Callable[[Callable[[int], None], int], None]


def sample(
    sampling: Sampling, identity: Any, parent: Path, launcher: Launcher, n_jobs: int
) -> Posteriors:
    """`identity` is that of the sampler's settings. With no jobs, the shards run here."""
    numbers = range(len(sampling.members))
    folders = [parent.resolve() / _key(sampling.shard(number), identity) for number in numbers]
    pending = [number for number in numbers if not is_done(folders[number])]
    if pending and n_jobs:
        n_jobs = min(n_jobs, len(pending))
        logger.info("Sampling on the launcher (shards: %d, jobs: %d).", len(pending), n_jobs)
        for number in pending:  # so that no job is sent the shards of all the others
            with atomic(folders[number] / PARCEL) as draft:
                draft.write_bytes(pickle.dumps(sampling.shard(number)))
        launcher(partial(_run_share, [folders[number] for number in pending], n_jobs), n_jobs)
    elif pending:
        calls = (partial(_run, sampling.shard(number), folders[number]) for number in pending)
        list(in_workers(calls, len(pending), sampling.workers_for(pending)))
    return sampling.merge(map(_read, folders))


def pool(study: "Study", identity: Any, parent: Path) -> PooledShares:
    """A job for each fraction."""

    def fit(fraction: float) -> "StudyFit":
        path = parent / fingerprint(identity, study.data(fraction), study.seed, fraction) / FIT

        def work() -> dict[str, Any]:
            with atomic(path) as draft:
                draft.write_bytes(pickle.dumps(study.sample(fraction)))
            return {}

        run_once(path.parent, f"pooling at {fraction:g}", work)
        return pickle.loads(path.read_bytes())

    return study.merge(map(fit, study.inference.fractions))


def launch(
    config: DictConfig, overrides: list[str], job: Callable[[int], None], n_jobs: int
) -> None:
    """A second multirun. `overrides` are any one variant's: they tell Hydra the sweep's folder."""
    # The base callback does nothing, which is all that these jobs need of one.
    context = HydraContext(GlobalHydra.instance().config_loader(), cast(Any, Callback()))
    launcher = Plugins.instance().instantiate_launcher(context, partial(_numbered, job), config)
    try:
        for result in launcher.launch([overrides] * n_jobs, initial_job_idx=0):
            _ = result.return_value  # raises what the job raised
    except Exception as error:
        raise IntentinfError(f"a sampling job failed: {console.cause(error)}") from error


def _numbered(job: Callable[[int], None], config: DictConfig) -> None:
    console.show_messages()
    job(HydraConfig.get().job.num)


def _key(shard: Shard, identity: Any) -> str:
    prefixes, digest = shard.prefixes, hashlib.sha256()
    p = prefixes.p
    for array in (p.values, p.offsets, prefixes.owners, prefixes.n_observed, shard.whole):
        digest.update(np.ascontiguousarray(array).data)
    return fingerprint(digest.hexdigest(), identity, shard.n_drawn, shard.alpha, shard.seed)


def _run_share(folders: list[Path], n_jobs: int, job: int) -> None:
    for folder in folders[job::n_jobs]:
        _run(pickle.loads((folder / PARCEL).read_bytes()), folder)


def _run(shard: Shard, folder: Path) -> None:
    def work() -> dict[str, Any]:
        arrays = {name: value for name, value in vars(shard.sample()).items() if value is not None}
        with atomic(folder / ESTIMATES) as draft:
            np.savez(draft, **arrays)
        return {}

    run_once(folder, f"shard {shard.seed[1]}", work)


def _read(folder: Path) -> Estimates:
    with np.load(folder / ESTIMATES) as arrays:
        return Estimates(**arrays)
