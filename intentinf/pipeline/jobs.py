"""A job: the networks of one intention or of all, or a cross-validation."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import OmegaConf

from intentinf.atomic import atomic, write_json
from intentinf.data.sequences import Sequences
from intentinf.errors import InputError
from intentinf.networks.config import NGramConfig
from intentinf.pipeline import console, resources
from intentinf.pipeline.result_folder import BASELINES, EVIDENCE, save_baselines
from intentinf.pipeline.settings import Settings, fingerprint, select
from intentinf.pipeline.sweep import swept_values, variant_name
from intentinf.pipeline.work import WorkFolder, run_once, summary_of

if TYPE_CHECKING:
    from intentinf.recognition.model import Model
    from intentinf.training.examples import Cohort, TrainingSet
    from intentinf.training.job import Trained

logger = logging.getLogger(__name__)

CROSS_VALIDATION = "the cross-validation"
WEIGHTS = "weights.safetensors"


def learn(settings: Settings) -> float | None:
    work = WorkFolder(settings.output_dir)
    plan, hydra = work.read_plan(), HydraConfig.get()
    overrides: Any = OmegaConf.to_container(hydra.overrides.task)
    variant = variant_name(swept_values(overrides, plan.swept))
    if variant in plan.complete and not plan.search:
        return None
    prefix, digest = variant and f"{variant}, ", plan.digest(settings)
    sequences = work.sequences(digest)
    job_number = hydra.job.num if hydra.mode == RunMode.MULTIRUN else 0
    resources.take_share(job_number, plan.jobs_at_once, settings.threads)
    if plan.jobs_at_once > 1:
        settings.trainer.enable_progress_bar = False  # The bars would overwrite each other.

    if settings.task == "cross_validate":
        folder = work.job(digest, settings, None)
        _run(
            folder, prefix + CROSS_VALIDATION, partial(_cross_validate, sequences, settings, folder)
        )
        return None

    try:
        intentions = select(settings.intention, sequences.intentions)
    except InputError:
        return None  # `each` counts up to the sweep's largest data set, and this one is smaller.
    folders = job_folders(work, digest, settings, intentions)
    cohorts = _Cohorts(sequences, settings, intentions)
    for intention, folder in folders.items():
        label = prefix + network_name(intention)
        _run(folder, label, partial(_train, cohorts, settings, intention, folder, variant, label))
    return _score_trial(work, sequences, settings, folders, overrides) if plan.search else None


def _run(folder: Path, label: str, job: Callable[[], dict[str, Any]]) -> None:
    """A job never raises: Hydra would then skip the callback."""
    try:
        if not run_once(folder, label, job):
            logger.info("%s: already done", label)
    except Exception as error:
        logger.error("%s: %s", label, console.cause(error))


def job_folders(
    work: WorkFolder, digest: str, settings: Settings, intentions: tuple[str, ...]
) -> dict[str | None, Path]:
    networks = [None] if settings.recipe.shared else intentions
    return {network: work.job(digest, settings, network) for network in networks}


def network_name(intention: str | None) -> str:
    return "the shared network" if intention is None else intention


def trained_model(
    sequences: Sequences, settings: Settings, folders: dict[str | None, Path]
) -> tuple["Model", dict[str, Any]]:
    """The model, and what each of its jobs said. Raises if one of them did not finish."""
    import safetensors.torch

    from intentinf.training.fitting import assemble
    from intentinf.training.job import untrained

    summaries = {
        network_name(intention): summary_of(folder, network_name(intention))
        for intention, folder in folders.items()
    }
    recipe, jobs = settings.recipe, {}
    training = _training_set(sequences, settings)
    for intention, folder in folders.items():
        jobs[intention] = untrained(training, recipe)
        jobs[intention].load_state_dict(safetensors.torch.load((folder / WEIGHTS).read_bytes()))
    return assemble(training, recipe, jobs), summaries


def _training_set(sequences: Sequences, settings: Settings) -> "TrainingSet":
    from intentinf.training.examples import TrainingSet

    return TrainingSet.of(sequences, settings.recipe)


class _Cohorts:
    """The first of a cohort's jobs that is asked for trains them all.

    Finished ones train along, so that a resumed launch rounds as an unbroken one does.
    """

    def __init__(
        self, sequences: Sequences, settings: Settings, intentions: tuple[str, ...]
    ) -> None:
        self.sequences, self.settings, self.intentions = sequences, settings, intentions
        self.outcomes: dict[str | None, Trained | Exception] = {}

    def trained(self, intention: str | None, folder: Path, loggers: list[Any]) -> "Trained":
        from intentinf.training.job import train

        training, cohorts = self._plan
        cohort = next(each for each in cohorts if intention in each)
        if len(cohort) == 1:
            return train(training, self.settings.live_recipe, cohort, folder, loggers)[intention]
        if intention not in self.outcomes:
            try:
                self.outcomes |= train(training, self.settings.live_recipe, cohort, folder)
            except Exception as error:
                self.outcomes |= dict.fromkeys(cohort, error)
        outcome = self.outcomes.pop(intention)
        if isinstance(outcome, Exception):
            raise outcome
        for each in loggers:
            for step, point in enumerate(outcome.summary["curve"]):
                each.log_metrics(point, step)
        return outcome

    @cached_property
    def _plan(self) -> tuple["TrainingSet", list["Cohort"]]:
        from intentinf.training.cohorts import cohorts

        training = _training_set(self.sequences, self.settings)
        return training, cohorts(training, self.settings.live_recipe, self.intentions)


def _train(
    cohorts: _Cohorts,
    settings: Settings,
    intention: str | None,
    folder: Path,
    variant: str,
    label: str,
) -> dict[str, Any]:
    import safetensors.torch

    from intentinf.reporting.wandb_runs import training_run

    destination = WorkFolder(settings.output_dir).wandb_destination(settings)
    if settings.recipe.model["_target_"] == NGramConfig._target_:  # which has no curve to show
        destination = replace(destination, settings=replace(settings.wandb, mode="disabled"))
    config = asdict(replace(settings, intention=intention or "all"))
    with training_run(destination, variant or settings.title, intention, config) as run:
        networks, summary = cohorts.trained(intention, folder, run.loggers)
        run.summarise(summary)
    with atomic(folder / WEIGHTS) as draft:
        weights = {name: value.clone() for name, value in networks.state_dict().items()}
        draft.write_bytes(safetensors.torch.save(weights))
    parts = [f"trained in {summary['seconds']:.1f} s"]
    if summary["epochs"]:
        parts.append(f"{summary['epochs']} epochs")
    if summary["val_loss"] is not None:
        parts.append(f"validation loss {summary['val_loss']:.3f}")
    logger.info("%s: %s", label, ", ".join(parts))
    return summary


def _cross_validate(sequences: Sequences, settings: Settings, folder: Path) -> dict[str, Any]:
    from intentinf.bayes.evidence_file import save_evidence
    from intentinf.evaluation.cross_validation import out_of_fold

    started = time.perf_counter()
    evidence, baselines = out_of_fold(
        sequences, settings.live_recipe, settings.user_folds, settings.baselines
    )
    save_evidence(evidence, folder / EVIDENCE)
    save_baselines(baselines, folder / BASELINES)
    return {"seconds": time.perf_counter() - started}


def _score_trial(
    work: WorkFolder,
    sequences: Sequences,
    settings: Settings,
    folders: dict[str | None, Path],
    overrides: list[str],
) -> float:
    """A trial that fails scores worst, and the search goes on."""
    try:
        score = trained_model(sequences, settings, folders)[0].validation_score
        assert score is not None  # The launch refuses a search that holds nothing out.
        trial = {"overrides": overrides, "validation_score": score}
        write_json(trial, work.trials / f"{fingerprint(settings.learning)}.json")
    except Exception as error:
        console.report(error, "This trial has no score")
        return math.inf
    logger.info("Validation score of this trial: %.4f", score)
    return score
