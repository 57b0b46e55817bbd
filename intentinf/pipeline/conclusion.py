"""From a variant's finished jobs, saved model or evidence to its result folder."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from intentinf.atomic import atomic, read_json, write_json
from intentinf.bayes.config import UNIFORM
from intentinf.bayes.evidence import Evidence
from intentinf.bayes.evidence_file import load_evidence, save_evidence
from intentinf.bayes.posteriors import Posteriors
from intentinf.bayes.probability import resolve_prior
from intentinf.bayes.processes import stop_workers
from intentinf.bayes.sampler import NoSampler
from intentinf.bayes.sampling import Sampling
from intentinf.data.copies import copies_of
from intentinf.data.labels import listed
from intentinf.data.ragged import Ragged
from intentinf.data.sequences import Sequences
from intentinf.errors import InputError
from intentinf.evaluation.metrics import score
from intentinf.pipeline import result_folder, shards
from intentinf.pipeline.baselines import can_be_scored, fit_once
from intentinf.pipeline.doctor import versions
from intentinf.pipeline.jobs import CROSS_VALIDATION, job_folders, trained_model
from intentinf.pipeline.result_folder import (
    BASELINES,
    EVIDENCE,
    FORMAT_VERSION,
    METRICS,
    MODEL,
    TRAINING,
    adding_to,
    load_baselines,
    read_record,
    save_baselines,
)
from intentinf.pipeline.variant import Variant
from intentinf.pipeline.work import WorkFolder, is_done, summary_of
from intentinf.reporting.page import write_report
from intentinf.reporting.privacy import stand_ins
from intentinf.reporting.results import Results
from intentinf.reporting.spreadsheet import write_csv
from intentinf.reporting.terminal import print_summary
from intentinf.reporting.wandb_runs import log_stage

if TYPE_CHECKING:
    from intentinf.recognition.model import Model

logger = logging.getLogger(__name__)

_LONG_SECONDS = 120  # of sampling, on one core


@dataclass
class Findings:
    evidence: Evidence
    sequences: Sequences | None = None
    baselines: dict[str, Ragged] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)  # each job's summary
    metrics: dict[str, Any] = field(default_factory=dict)  # those that need the model
    timings: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    explained: "tuple[Model, Sequences] | None" = None


@contextmanager
def timed(timings: dict[str, float], name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    timings[name] = time.perf_counter() - started


def gather(variant: Variant, work: WorkFolder) -> Findings | None:
    """None where there is nothing to infer. Saves the model on the way."""
    by_task = {
        "train": _from_training,
        "cross_validate": _from_cross_validation,
        "predict": _from_saved_model,
        "infer": _from_earlier_run,
    }
    return by_task[variant.settings.task](variant, work)


def _from_training(variant: Variant, work: WorkFolder) -> Findings | None:
    from intentinf.evaluation.model_metrics import model_metrics

    settings, whole, timings = variant.settings, variant.sequences, dict[str, float]()
    assert whole is not None
    folders = job_folders(work, variant.digest, settings, variant.intentions)
    if len(variant.intentions) == 1:
        summary_of(folders[variant.intentions[0]], variant.intentions[0])
        logger.info(
            "Inference needs two or more intentions. The network is kept: run -m intention=each "
            "with output_dir=%s to add the others.",
            settings.output_dir,
        )
        return None

    with timed(timings, "calibration"):
        model, training = trained_model(whole, settings, folders)
    timings["training"] = sum(summary["seconds"] for summary in training.values())
    with adding_to(variant.folder) as draft:
        model.save(draft / MODEL)

    sequences = whole.among(variant.intentions)
    test = sequences.take(~sequences.is_training)
    if not len(test):
        logger.info("There is no sequence to test on. The model is in %s", variant.folder / MODEL)
        return None
    with timed(timings, "evidence"):
        # A second launch keeps the first one's evidence, which its finished shards were made from.
        saved = variant.folder / EVIDENCE
        evidence = load_evidence(saved) if saved.exists() else model.evidence(test)
        prior = resolve_prior(settings.inference.prior, variant.intentions, evidence.prior)
        metrics = model_metrics(model, test, evidence, prior)
        metrics["n_copies"] = int(
            (copies_of(sequences, sequences.is_training) & (sequences.labels >= 0)).sum()
        )

    findings = Findings(evidence, sequences, training=training, metrics=metrics, timings=timings)
    findings.explained = model, test
    if variant.intentions != whole.intentions:
        findings.notes.append(
            f"Inferred among {len(variant.intentions)} of the {len(whole.intentions)} intentions "
            f"({', '.join(variant.intentions)}); only their sequences are scored."
        )
    if settings.baselines and can_be_scored(whole, variant.intentions):
        with timed(timings, "baselines"):
            folder = work.baselines(variant.digest, variant.intentions)
            if not is_done(folder):
                logger.info("Fitting the baselines (baselines=false skips them).")
                fit_once(work, variant.digest, variant.intentions)
            findings.baselines = load_baselines(folder / BASELINES, evidence.log_p)
    return findings


def _from_cross_validation(variant: Variant, work: WorkFolder) -> Findings:
    folder = work.job(variant.digest, variant.settings, None)
    timings = {"training": summary_of(folder, CROSS_VALIDATION)["seconds"]}
    evidence = load_evidence(folder / EVIDENCE)
    note = (
        "These are the training sequences, each scored by a model that never saw it; nor its user, "
        "where several users performed the intention."
    )
    baselines = load_baselines(folder / BASELINES, evidence.log_p)
    assert variant.sequences is not None
    if n_left := (~variant.sequences.is_training).sum():
        note += f" The data set's {n_left:,} test or unlabelled sequences were not touched."
    return Findings(evidence, variant.sequences, baselines, timings=timings, notes=[note])


def _from_saved_model(variant: Variant, work: WorkFolder) -> Findings:
    from intentinf.recognition.prediction import evidence_under

    assert variant.model is not None
    assert variant.sequences is not None
    timings: dict[str, float] = {}
    with timed(timings, "evidence"):
        model, settings = variant.model, variant.settings
        prior = resolve_prior(settings.inference.prior, model.intentions, model.calibration.prior)
        priors = np.broadcast_to(prior, (len(variant.sequences), len(prior)))
        evidence = evidence_under(model, variant.sequences, priors, settings.tracker.switch_rate)
        evidence = replace(evidence, prior=model.calibration.prior)
    findings = Findings(evidence, timings=timings, notes=list(variant.notes))
    findings.explained = variant.model, variant.sequences
    if not len(variant.model.trained_on) and (variant.sequences.labels >= 0).any():
        findings.notes.append(
            "This model is of an earlier release, which kept no record of its training sequences; "
            "if this log holds some, the scores flatter it."
        )
    return findings


def _from_earlier_run(variant: Variant, work: WorkFolder) -> Findings:
    assert variant.evidence is not None
    settings, findings = variant.settings, Findings(variant.evidence)
    source = Path(str(settings.from_dir)).expanduser()
    if settings.inference.calibrate_on:
        return _calibrated(variant.evidence, variant)
    if not source.is_dir():
        return findings
    if settings.baselines:
        findings.baselines = load_baselines(source / BASELINES, variant.evidence.log_p)
    if (source / MODEL).is_dir() and not (variant.folder / MODEL).exists():
        with atomic(variant.folder / MODEL) as draft:
            shutil.copytree(source / MODEL, draft)

    earlier = read_json(source / METRICS)
    kept = ["validation_score", "held_out_log_loss", "next_action_accuracy", "n_copies"]
    if record := read_record(source):
        then = record["identity"]["inference"]["prior"]
        if then is None and record["format_version"] == 1:
            then = UNIFORM
        before, now = (
            resolve_prior(prior, variant.intentions, variant.evidence.prior)
            for prior in (then, settings.inference.prior)
        )
        if np.array_equal(before, now):
            kept.append("decisions")  # They hold for one prior only.
    findings.metrics = {key: earlier[key] for key in kept if key in earlier}
    findings.notes = earlier.get("notes", [])
    findings.training = read_json(source / TRAINING)
    return findings


def _calibrated(evidence: Evidence, variant: Variant) -> Findings:
    from intentinf.evaluation.model_metrics import calibration_metrics
    from intentinf.training.calibrating import calibrate

    inference = variant.settings.inference
    held_out = (evidence.table["split"] == inference.calibrate_on).to_numpy()
    if not held_out.any():
        raise InputError(
            f"inference.calibrate_on is {inference.calibrate_on!r}, but the evidence's splits are "
            f"{listed(evidence.table['split'].unique())}."
        )
    calibration = calibrate(evidence.take(held_out), seed=variant.settings.seed)
    if evidence.trained_on is not None:
        held_out = held_out | evidence.trained_on
    evidence = replace(calibration.pool(evidence.unpooled), trained_on=held_out)
    prior = resolve_prior(inference.prior, evidence.intentions, evidence.prior)
    return Findings(evidence, metrics=calibration_metrics(calibration, evidence, prior))


def conclude(
    variant: Variant, findings: Findings, work: WorkFolder, launcher: shards.Launcher
) -> None:
    settings, folder = variant.settings, variant.folder
    # First, so that task=infer can take over if this sampler fails.
    with adding_to(folder) as draft:
        save_evidence(findings.evidence, draft / EVIDENCE)
        save_baselines(findings.baselines, draft / BASELINES)
        if findings.training:
            write_json(findings.training, draft / TRAINING)

    assert variant.sampler is not None
    sampling = Sampling(findings.evidence, settings.inference, variant.sampler, settings.seed)
    if is_long := sum(sampling.seconds) > _LONG_SECONDS:
        _write_early(variant, findings)
    with timed(findings.timings, "sampling"):
        posteriors = shards.sample(
            sampling,
            variant.identity["sampler"],
            work.shards(variant.name),
            launcher,
            settings.sampling_jobs,
        )
    if is_long:
        stop_workers()

    metrics = _metrics(variant, findings, posteriors)
    curves = {name: job["curve"] for name, job in findings.training.items() if job["curve"]}
    name, config = variant.name or settings.title, asdict(settings)
    results = Results(
        name,
        posteriors,
        metrics,
        findings.sequences,
        curves,
        config,
        versions(),
        findings.explained,
    )
    with adding_to(folder) as draft:
        write_csv(posteriors.to_frame(), draft / result_folder.POSTERIORS)
        write_json(metrics, draft / METRICS)
        if posteriors.draws is not None:
            posteriors.save_draws(draft / result_folder.DRAWS)
        if settings.wandb.mode != "disabled" and not settings.wandb.ids:
            write_csv(stand_ins(findings.evidence.table), draft / result_folder.WANDB_IDS)
        exhibits = write_report(results, draft, settings.report.save_figures)
    print_summary(results, folder)
    model = folder / MODEL
    log_stage(
        work.wandb_destination(settings), results, exhibits, model if model.exists() else None
    )
    result_folder.mark_complete(folder, config, results.versions)
    shutil.rmtree(work.shards(variant.name), ignore_errors=True)


def _metrics(variant: Variant, findings: Findings, posteriors: Posteriors) -> dict[str, Any]:
    settings = variant.settings
    return {
        "format_version": FORMAT_VERSION,
        **score(posteriors, findings.baselines, settings.report.group_by, settings.seed),
        **findings.metrics,
        "convergence": posteriors.convergence(),
        "timings": findings.timings,
        "notes": findings.notes,
    }


def _write_early(variant: Variant, findings: Findings) -> None:
    """The probabilities and their scores need no sampler, so nobody should wait for one."""
    settings, folder = variant.settings, variant.folder / result_folder.BEFORE_SAMPLING
    if not folder.exists():
        early = Sampling(findings.evidence, settings.inference, NoSampler(), settings.seed).merge(
            []
        )
        with atomic(folder) as draft:
            write_csv(early.to_frame(), draft / result_folder.POSTERIORS)
            write_json(_metrics(variant, findings, early), draft / METRICS)
    logger.info(
        "The probabilities and their scores are in %s. For the report without waiting, stop this "
        "and run task=infer sampler=filter from_dir=%s",
        *(folder, variant.folder),
    )
