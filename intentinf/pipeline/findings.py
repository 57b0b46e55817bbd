"""What each task hands to the Bayesian stage."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from intentinf.atomic import atomic
from intentinf.bayes.config import UNIFORM
from intentinf.bayes.evidence import Evidence
from intentinf.bayes.evidence_file import load_evidence
from intentinf.bayes.prior import resolve_prior
from intentinf.data.copies import copies_of
from intentinf.data.corpus import Corpus
from intentinf.data.ragged import Ragged
from intentinf.pipeline.files import read_json
from intentinf.pipeline.jobs import CROSS_VALIDATION, job_folders, trained_model
from intentinf.pipeline.manifest import summary_of
from intentinf.pipeline.result_folder import (
    BASELINES,
    EVIDENCE,
    METRICS,
    MODEL,
    TRAINING,
    adding_to,
    load_baselines,
    read_record,
    save_baselines,
)
from intentinf.pipeline.variant import Variant
from intentinf.pipeline.workspace import Workspace

logger = logging.getLogger(__name__)


@dataclass
class Findings:
    evidence: Evidence
    corpus: Corpus | None = None
    baselines: dict[str, Ragged] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)  # each job's summary
    metrics: dict[str, Any] = field(default_factory=dict)  # those that need the model
    timings: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@contextmanager
def timed(timings: dict[str, float], name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    timings[name] = time.perf_counter() - started


def gather(variant: Variant, workspace: Workspace) -> Findings | None:
    """None where there is nothing to infer. Saves the model on the way."""
    sources = {
        "train": _from_training,
        "cross_validate": _from_cross_validation,
        "predict": _from_saved_model,
        "infer": _from_earlier_run,
    }
    return sources[variant.settings.task](variant, workspace)


def _from_training(variant: Variant, workspace: Workspace) -> Findings | None:
    from intentinf.evaluation.model_metrics import model_metrics

    settings, whole, timings = variant.settings, variant.corpus, dict[str, float]()
    assert whole is not None
    folders = job_folders(workspace, variant.digest, settings, variant.intentions)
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

    corpus = whole.among(variant.intentions)
    test = corpus.take(~corpus.is_training)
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
            (copies_of(corpus, corpus.is_training) & (corpus.labels >= 0)).sum()
        )

    findings = Findings(evidence, corpus, training=training, metrics=metrics, timings=timings)
    if variant.intentions != whole.intentions:
        findings.notes.append(
            f"Inferred among {len(variant.intentions)} of the {len(whole.intentions)} intentions "
            f"({', '.join(variant.intentions)}); only their sequences are scored."
        )
    if settings.baselines and (test.labels >= 0).any():
        with timed(timings, "baselines"):
            path = workspace.baselines(variant.digest, variant.intentions)
            findings.baselines = _baselines(corpus, path, evidence)
    return findings


def _baselines(corpus: Corpus, path: Path, evidence: Evidence) -> dict[str, Ragged]:
    """With one seed for all variants, so that a sweep is measured against the same yardstick."""
    if not path.exists():
        from intentinf.evaluation.baselines import baseline_probabilities

        logger.info("Fitting the baselines (baselines=false skips them).")
        save_baselines(baseline_probabilities(corpus, seed=0), path)
    return load_baselines(path, evidence.log_p)


def _from_cross_validation(variant: Variant, workspace: Workspace) -> Findings:
    folder = workspace.job(variant.digest, variant.settings, None)
    timings = {"training": summary_of(folder, CROSS_VALIDATION)["seconds"]}
    evidence = load_evidence(folder / EVIDENCE)
    note = (
        "These are the training sequences, each scored by a model that never saw it; nor its user, "
        "where several users performed the intention."
    )
    baselines = load_baselines(folder / BASELINES, evidence.log_p)
    assert variant.corpus is not None
    if n_left := (~variant.corpus.is_training).sum():
        note += f" The data set's {n_left:,} test or unlabelled sequences were not touched."
    return Findings(evidence, variant.corpus, baselines, timings=timings, notes=[note])


def _from_saved_model(variant: Variant, workspace: Workspace) -> Findings:
    assert variant.model is not None
    assert variant.corpus is not None
    timings: dict[str, float] = {}
    with timed(timings, "evidence"):
        evidence = variant.model.evidence(variant.corpus)
    findings = Findings(evidence, timings=timings, notes=list(variant.notes))
    if not len(variant.model.parts.trained_on) and (variant.corpus.labels >= 0).any():
        findings.notes.append(
            "This model is of an earlier release, which kept no record of its training sequences; "
            "if this log holds some, the scores flatter it."
        )
    return findings


def _from_earlier_run(variant: Variant, workspace: Workspace) -> Findings:
    assert variant.evidence is not None
    settings, findings = variant.settings, Findings(variant.evidence)
    source = Path(str(settings.from_dir)).expanduser()
    if not source.is_dir():
        return findings
    if settings.baselines:
        findings.baselines = load_baselines(source / BASELINES, variant.evidence.log_p)
    if (source / MODEL).is_dir() and not (variant.folder / MODEL).exists():
        with atomic(variant.folder / MODEL) as draft:
            shutil.copytree(source / MODEL, draft)

    earlier, kept = (
        read_json(source / METRICS),
        ["validation_score", "next_action_accuracy", "n_copies"],
    )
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
