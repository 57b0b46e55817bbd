"""From a variant's finished jobs, saved model or evidence to its result folder."""

import logging
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from intentinf.atomic import atomic, read_json, write_json
from intentinf.bayes.config import UNIFORM, study_config
from intentinf.bayes.evidence import Evidence
from intentinf.bayes.evidence_file import load_evidence, save_evidence
from intentinf.bayes.posteriors import Posteriors
from intentinf.bayes.probability import resolve_prior
from intentinf.bayes.processes import stop_workers
from intentinf.bayes.sampler import NoSampler
from intentinf.bayes.sampling import Sampling
from intentinf.data.labels import listed
from intentinf.errors import InputError
from intentinf.evaluation.findings import Findings, timed
from intentinf.pipeline import result_folder, shards
from intentinf.pipeline.baseline_job import can_be_scored, fit_once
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
    load_validation,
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

logger = logging.getLogger(__name__)

_LONG_SECONDS = 120  # of sampling, on one core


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
    if sequences.is_training.all():
        logger.info("There is no sequence to test on. The model is in %s", variant.folder / MODEL)
        return None
    with timed(timings, "evidence"):
        # A second launch keeps the first one's evidence, which its finished shards were made from.
        saved = variant.folder / EVIDENCE
        evidence = load_evidence(saved) if saved.exists() else None
        findings = Findings.of_test(model, sequences, settings.inference.prior, evidence)
    findings.training, findings.timings = training, timings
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
            findings.baselines = load_baselines(folder / BASELINES, findings.evidence.log_p)
    return findings


def _from_cross_validation(variant: Variant, work: WorkFolder) -> Findings:
    folder = work.job(variant.digest, variant.settings, None)
    seconds = summary_of(folder, CROSS_VALIDATION)["seconds"]
    evidence = load_evidence(folder / EVIDENCE)
    baselines = load_baselines(folder / BASELINES, evidence.log_p)
    assert variant.sequences is not None
    findings = Findings.of_cross_validation(evidence, variant.sequences, baselines)
    return replace(findings, timings={"training": seconds})


def _from_saved_model(variant: Variant, work: WorkFolder) -> Findings:
    assert variant.model is not None
    assert variant.sequences is not None
    settings, timings = variant.settings, dict[str, float]()
    with timed(timings, "evidence"):
        findings = Findings.of_prediction(
            variant.model, variant.sequences, settings.inference.prior, settings.tracker.switch_rate
        )
    return replace(findings, timings=timings)


def _from_earlier_run(variant: Variant, work: WorkFolder) -> Findings:
    assert variant.evidence is not None
    settings, findings = variant.settings, Findings(variant.evidence, aliases=variant.aliases)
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
    kept.append("cross_validated")
    if record := read_record(source):
        then = record["identity"]["inference"]["prior"]
        if then is None and record["format_version"] == 1:
            then = UNIFORM
        before, now = (
            resolve_prior(prior, variant.intentions, variant.evidence.prior)
            for prior in (then, settings.inference.prior)
        )
        if np.array_equal(before, now):
            kept += ["decisions", "stream"]  # They hold for one prior only.
    findings.metrics = {key: earlier[key] for key in kept if key in earlier}
    findings.notes = earlier.get("notes", [])
    findings.training = read_json(source / TRAINING)
    findings.validation = load_validation(source)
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
    metrics, losses = (
        calibration_metrics(calibration, evidence, prior),
        calibration.validation_losses(),
    )
    return Findings(evidence, metrics=metrics, aliases=variant.aliases, validation=losses)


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
        if findings.validation is not None:
            write_csv(findings.validation, draft / result_folder.VALIDATION)

    assert variant.sampler is not None
    sampling = Sampling(findings.evidence, settings.inference, variant.sampler, settings.seed)
    if is_long := sum(sampling.seconds) > _LONG_SECONDS:
        _write_early(variant, findings)
    with findings.timing("sampling"):
        posteriors = shards.sample(
            sampling,
            variant.identity["sampler"],
            work.shards(variant.name),
            launcher,
            settings.sampling_jobs,
        )
    if is_long:
        stop_workers()

    if pooled_by := study_config(variant.sampler_config):
        from intentinf.bayes.stan.study import Study

        study = Study(findings.evidence, settings.inference, pooled_by, settings.seed)
        with findings.timing("study"):
            pooled = shards.pool(study, variant.identity["sampler"], work.shards(variant.name))
        posteriors = replace(posteriors, pooled=pooled)

    metrics, config = _metrics(variant, findings, posteriors), asdict(settings)
    results = Results.of(variant.name or settings.title, findings, posteriors, metrics, config)
    results = replace(results, in_sweep=bool(variant.name))
    with adding_to(folder) as draft:
        write_csv(posteriors.to_frame(), draft / result_folder.POSTERIORS)
        write_json(metrics, draft / METRICS)
        if posteriors.pooled:
            write_csv(posteriors.pooled.parameters, draft / result_folder.POOLED)
        if posteriors.saved_draws is not None:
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
    scores = findings.scored(posteriors, settings.report.group_by, settings.seed)
    return {"format_version": FORMAT_VERSION, **scores}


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
