"""A job: the networks of one intention or of all, or a cross-validation."""

import logging
import math
import time
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import OmegaConf

from intentinf.data.corpus import Corpus
from intentinf.errors import InputError
from intentinf.pipeline import console, resources
from intentinf.pipeline.files import fingerprint, write_json
from intentinf.pipeline.intentions import select
from intentinf.pipeline.manifest import run_once, summary_of
from intentinf.pipeline.result_folder import BASELINES, EVIDENCE, save_baselines
from intentinf.pipeline.schema import Settings
from intentinf.pipeline.sweep import swept_values, variant_name
from intentinf.pipeline.workspace import Workspace

if TYPE_CHECKING:
    from intentinf.recognition.model import Model

logger = logging.getLogger(__name__)

CROSS_VALIDATION = "the cross-validation"


def learn(settings: Settings) -> float | None:
    workspace = Workspace(settings.output_dir)
    plan, hydra = workspace.read_plan(), HydraConfig.get()
    overrides: Any = OmegaConf.to_container(hydra.overrides.task)
    variant = variant_name(swept_values(overrides, plan.swept))
    if variant in plan.complete and not plan.search:
        return None
    prefix, digest = variant and f"{variant}, ", plan.digest(settings)
    corpus = workspace.corpus(digest)
    job_number = hydra.job.num if hydra.mode == RunMode.MULTIRUN else 0
    resources.take_share(job_number, plan.jobs_at_once, settings.threads)
    if plan.jobs_at_once > 1:
        settings.trainer.enable_progress_bar = False  # The bars would overwrite each other.

    if settings.task == "cross_validate":
        folder = workspace.job(digest, settings, None)
        work = partial(_cross_validate, corpus, settings, folder)
        run_once(folder, prefix + CROSS_VALIDATION, work)
        return None

    try:
        intentions = select(settings.intention, corpus.intentions)
    except InputError:
        return None  # `each` counts up to the sweep's largest data set, and this one is smaller.
    folders = job_folders(workspace, digest, settings, intentions)
    for intention, folder in folders.items():
        label = prefix + network_name(intention)
        work = partial(_train, corpus, settings, intention, folder, variant, label)
        run_once(folder, label, work)
    return _score_trial(workspace, corpus, settings, folders, overrides) if plan.search else None


def job_folders(
    workspace: Workspace, digest: str, settings: Settings, intentions: tuple[str, ...]
) -> dict[str | None, Path]:
    networks = [None] if settings.recipe.shared else intentions
    return {network: workspace.job(digest, settings, network) for network in networks}


def network_name(intention: str | None) -> str:
    return "the shared network" if intention is None else intention


def trained_model(
    corpus: Corpus, settings: Settings, folders: dict[str | None, Path]
) -> tuple["Model", dict[str, Any]]:
    """The model, and what each of its jobs said. Raises if one of them did not finish."""
    from intentinf.training.assembly import assemble

    summaries = {
        network_name(intention): summary_of(folder, network_name(intention))
        for intention, folder in folders.items()
    }
    return assemble(corpus, settings.recipe, folders), summaries


def _train(
    corpus: Corpus,
    settings: Settings,
    intention: str | None,
    folder: Path,
    variant: str,
    label: str,
) -> dict[str, Any]:
    from intentinf.reporting.wandb_runs import training_run
    from intentinf.training.job import train

    sweep = Workspace(settings.output_dir).wandb_sweep(settings)
    config = asdict(replace(settings, intention=intention or "all"))
    with training_run(sweep, variant or settings.title, intention, config) as run:
        summary = train(corpus, settings.recipe, intention, folder, on_epoch=run.log)
        run.summarise(summary)
    parts = [f"trained in {summary['seconds']:.1f} s"]
    if summary["epochs"]:
        parts.append(f"{summary['epochs']} epochs")
    if summary["val_loss"] is not None:
        parts.append(f"validation loss {summary['val_loss']:.3f}")
    logger.info("%s: %s", label, ", ".join(parts))
    return summary


def _cross_validate(corpus: Corpus, settings: Settings, folder: Path) -> dict[str, Any]:
    from intentinf.bayes.evidence_file import save_evidence
    from intentinf.evaluation.cross_validation import cross_validate

    started = time.perf_counter()
    evidence, baselines = cross_validate(
        corpus, settings.recipe, settings.user_folds, settings.baselines
    )
    save_evidence(evidence, folder / EVIDENCE)
    save_baselines(baselines, folder / BASELINES)
    return {"seconds": time.perf_counter() - started}


def _score_trial(
    workspace: Workspace,
    corpus: Corpus,
    settings: Settings,
    folders: dict[str | None, Path],
    overrides: list[str],
) -> float:
    """A trial that fails scores worst, and the search goes on."""
    try:
        score = trained_model(corpus, settings, folders)[0].validation_score
        assert score is not None  # The launch refuses a search that holds nothing out.
        trial = {"overrides": overrides, "validation_score": score}
        write_json(trial, workspace.trials / f"{fingerprint(settings.learning)}.json")
    except Exception as error:
        console.report(error, "This trial has no score")
        return math.inf
    logger.info("Validation score of this trial: %.4f", score)
    return score
