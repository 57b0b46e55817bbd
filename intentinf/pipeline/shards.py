"""The sampler's shards as a second multirun, on the launcher that trained the networks."""

import logging
from functools import partial
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from intentinf.bayes.stage import sample_shard
from intentinf.errors import IntentinfError
from intentinf.pipeline import console

logger = logging.getLogger(__name__)


def sample_on_launcher(
    config: DictConfig, overrides: list[str], folder: Path, pending: list[int], n_jobs: int
) -> None:
    """`overrides` are any one variant's: they tell Hydra the sweep's folder."""
    n_jobs = min(n_jobs, len(pending))
    if not n_jobs:
        return
    logger.info("Sampling on the launcher (shards: %d, jobs: %d).", len(pending), n_jobs)
    shares = [pending[job::n_jobs] for job in range(n_jobs)]
    launcher = Plugins.instance().instantiate_launcher(
        HydraContext(GlobalHydra.instance().config_loader(), Callbacks()),
        partial(_sample_share, folder.resolve(), shares),
        config,
    )
    try:
        for job in launcher.launch([overrides] * n_jobs, initial_job_idx=0):
            _ = job.return_value  # raises what the job raised
    except Exception as error:
        raise IntentinfError(f"a sampling job failed: {console.cause(error)}") from error


def _sample_share(folder: Path, shares: list[list[int]], config: DictConfig) -> None:
    console.show_messages()
    for shard in shares[HydraConfig.get().job.num]:
        sample_shard(folder, shard)
