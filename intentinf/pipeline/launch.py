"""One command that writes results: everything before its jobs, and everything after them."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from omegaconf import OmegaConf

from intentinf.atomic import read_json
from intentinf.bayes.processes import in_background
from intentinf.errors import IntentinfError
from intentinf.pipeline import console, resources, result_folder
from intentinf.pipeline.baseline_job import can_be_scored, fit_once
from intentinf.pipeline.settings import LEARNING_TASKS
from intentinf.pipeline.sweep import Sweep, swept_values, variant_name
from intentinf.pipeline.variant import Inputs, Variant
from intentinf.pipeline.work import Plan, WorkFolder

logger = logging.getLogger(__name__)


class Launch:
    def __init__(self, sweep: Sweep) -> None:
        """Check every variant, and only then take the folder and record the plan."""
        self.sweep, self.work = sweep, WorkFolder(sweep.output_dir)
        inputs, self.background = Inputs(), ExitStack()
        self.variants = [
            inputs.prepare(name, settings, sweep.selectors(settings))
            for name, (_, settings) in sweep.variants.items()
        ]
        if sweep.search:
            self.variants = [self._search_as_variant()]

        self._lock = self.work.lock()
        for variant in self.variants:
            result_folder.check_free(variant.folder, variant.identity)
        if len(self.variants) > 1:
            result_folder.check_comparison(self.work.output_dir)
        for variant in self.variants:
            result_folder.claim(variant.folder, variant.identity)
        if sweep.task in LEARNING_TASKS:
            self._plan_jobs(inputs)

    def finish(self) -> bool:
        """Conclude each variant that can be, whatever befalls the others. True if all could."""
        from intentinf.reporting.wandb_runs import print_sync_hint

        if self.sweep.search:
            self.variants = [self._best_trial()]
        finished = [variant for variant in self.variants if self._try_to_conclude(variant)]
        if len(self.variants) > 1:
            self._compare(finished)
        print_sync_hint(self.work.output_dir)
        return len(finished) == len(self.variants)

    def _plan_jobs(self, inputs: Inputs) -> None:
        sweep, sweeper = self.sweep, self.sweep.config.hydra.sweeper
        n_jobs = sweep.arrange_jobs(max(len(variant.intentions) for variant in self.variants))
        n_jobs *= sweeper.get("n_jobs", 1) if sweep.search else len(self.variants)
        if any(variant.settings.trainer.accelerator != "cpu" for variant in self.variants):
            resources.limit_to_gpus(sweep.config.hydra.launcher)
        at_once = resources.jobs_at_once(sweep.config.hydra.launcher, n_jobs)

        for sequences, digest in inputs.data_sets.values():
            self.work.store_sequences(sequences, digest)
        digests = {key: digest for key, (_, digest) in inputs.data_sets.items()}
        complete = [v.name for v in self.variants if result_folder.is_complete(v.folder)]
        self.work.write_plan(Plan(digests, sweep.swept, complete, sweep.search, at_once))
        if sweep.task == "train" and resources.cores_each(1) > at_once:
            self._begin_baselines(complete)

    def _begin_baselines(self, complete: list[str]) -> None:
        """Whatever that process leaves undone or fails at, the conclusion does."""
        wanted = dict.fromkeys(
            (variant.digest, variant.intentions)
            for variant in self.variants
            if variant.settings.baselines and variant.name not in complete
            if variant.sequences is not None
            and can_be_scored(variant.sequences, variant.intentions)
        )
        if wanted:
            calls = (partial(fit_once, self.work, *key) for key in wanted)
            self.background.enter_context(in_background(calls))

    def _try_to_conclude(self, variant: Variant) -> bool:
        from intentinf.pipeline.conclusion import conclude, gather
        from intentinf.pipeline.shards import launch

        try:
            if result_folder.is_complete(variant.folder):
                logger.info("Already complete: %s", variant.folder)
            elif findings := gather(variant, self.work):
                overrides, _ = next(iter(self.sweep.variants.values()))
                needs_gpu = variant.identity["sampler"].get("device") == "cuda"
                config = resources.for_sampling(self.sweep.config, needs_gpu=needs_gpu)
                conclude(variant, findings, self.work, partial(launch, config, overrides))
        except Exception as error:
            console.report(error, f"No result for {variant.name or variant.settings.title}")
            return False
        return True

    def _compare(self, finished: list[Variant]) -> None:
        from intentinf.reporting import comparison
        from intentinf.reporting.terminal import say

        rows = [
            comparison.Entry(
                variant.name,
                swept_values(self.sweep.variants[variant.name][0], self.sweep.swept),
                metrics,
                variant.folder,
                *variant.data_set,
                validation=result_folder.load_validation(variant.folder),
            )
            for variant in finished
            if (metrics := read_json(variant.folder / result_folder.METRICS))
        ]
        if rows:
            with result_folder.replacing_comparison(self.work.output_dir) as draft:
                comparison.write_comparison(rows, draft)
            say(f"Comparison: {self.work.output_dir / 'comparison.html'}")

    def _search_as_variant(self) -> Variant:
        """A search has one result, that of its best trial, and its space is part of what it is."""
        first = self.variants[0]
        search = OmegaConf.to_container(self.sweep.config.hydra.sweeper)
        corners = [variant.name for variant in self.variants]
        return replace(first, name="", identity=first.identity | {"the search": [search, corners]})

    def _best_trial(self) -> Variant:
        trials = [read_json(path) for path in sorted(self.work.trials.glob("[!.]*.json"))]
        if not trials:
            raise IntentinfError("No trial has a score; see the errors above.")
        best = min(trials, key=lambda trial: trial["validation_score"])
        name = variant_name(swept_values(best["overrides"], self.sweep.swept))
        logger.info("The best of %d trials is %s.", len(trials), name)
        return replace(self.variants[0], settings=self.sweep.compose(best["overrides"]))
