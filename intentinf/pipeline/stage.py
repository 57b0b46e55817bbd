"""From a variant's findings to its result folder."""

import shutil
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from intentinf.bayes import stage as sampling
from intentinf.bayes.evidence_file import save_evidence
from intentinf.evaluation.metrics import score
from intentinf.pipeline import result_folder as files
from intentinf.pipeline.files import FORMAT_VERSION, write_json
from intentinf.pipeline.findings import Findings, timed
from intentinf.pipeline.variant import Variant
from intentinf.pipeline.versions import versions
from intentinf.pipeline.workspace import Workspace
from intentinf.reporting.page import write_report
from intentinf.reporting.privacy import stand_ins
from intentinf.reporting.results import Results
from intentinf.reporting.spreadsheet import write_csv
from intentinf.reporting.terminal import print_summary
from intentinf.reporting.wandb_runs import log_stage

# Samples these shards of the plan in this folder, with this many jobs.
Distribute = Callable[[Path, list[int], int], None]


def conclude(
    variant: Variant, findings: Findings, workspace: Workspace, distribute: Distribute
) -> None:
    settings, folder = variant.settings, variant.folder
    # First, so that task=infer can take over if this sampler fails.
    with files.adding_to(folder) as draft:
        save_evidence(findings.evidence, draft / files.EVIDENCE)
        files.save_baselines(findings.baselines, draft / files.BASELINES)
        if findings.training:
            write_json(findings.training, draft / files.TRAINING)

    with timed(findings.timings, "sampling"):
        shards = workspace.shards(variant.name)
        plan = sampling.plan(
            findings.evidence, settings.inference, settings.sampler, settings.seed, shards
        )
        if settings.sampling_jobs:
            distribute(shards, plan.pending, settings.sampling_jobs)
        else:
            sampling.sample_pending(shards)
        posteriors = sampling.merge(shards)

    metrics = {
        "format_version": FORMAT_VERSION,
        **score(posteriors, findings.baselines, settings.report.group_by, settings.seed),
        **findings.metrics,
        "convergence": posteriors.convergence(),
        "timings": findings.timings,
        "notes": findings.notes,
    }
    curves = {name: job["curve"] for name, job in findings.training.items() if job["curve"]}
    name, config = variant.name or settings.title, asdict(settings)
    results = Results(name, posteriors, metrics, findings.corpus, curves, config, versions())
    with files.adding_to(folder) as draft:
        write_csv(posteriors.to_frame(), draft / files.POSTERIORS)
        write_json(metrics, draft / files.METRICS)
        if posteriors.draws is not None:
            posteriors.save_draws(draft / files.DRAWS)
        if settings.wandb.mode != "disabled" and not settings.wandb.ids:
            write_csv(stand_ins(findings.evidence.sequences), draft / files.WANDB_IDS)
        exhibits = write_report(results, draft, settings.report.save_figures)
    print_summary(results, folder)
    model = folder / files.MODEL
    log_stage(workspace.wandb_sweep(settings), results, exhibits, model if model.exists() else None)
    files.mark_complete(folder, config, results.versions)
    shutil.rmtree(shards, ignore_errors=True)  # They hold every draw, and are now in the results.
