"""One command that writes results: everything before its jobs, and everything after them."""

import logging
from dataclasses import replace
from functools import partial

from omegaconf import OmegaConf

from intentinf.bayes.config import FilterConfig, StanConfig
from intentinf.errors import IntentinfError
from intentinf.pipeline import console, resources, result_folder
from intentinf.pipeline.files import read_json
from intentinf.pipeline.schema import LEARNING_TASKS
from intentinf.pipeline.sweep import Sweep, swept_values, variant_name
from intentinf.pipeline.variant import Inputs, Variant
from intentinf.pipeline.workspace import Plan, Workspace

logger = logging.getLogger(__name__)


class Launch:
    def __init__(self, sweep: Sweep) -> None:
        """Check every variant, and only then take the folder and record the plan."""
        self.sweep, self.workspace = sweep, Workspace(sweep.output_dir)
        inputs = Inputs()
        self.variants = [
            inputs.prepare(name, settings, sweep.selectors(settings))
            for name, (_, settings) in sweep.variants.items()
        ]
        for variant in self.variants:
            _prepare_sampler(variant)
        if sweep.search:
            self.variants = [self._search_as_variant()]

        self._lock = self.workspace.lock()
        for variant in self.variants:
            result_folder.check_free(variant.folder, variant.identity)
        if len(self.variants) > 1:
            result_folder.check_comparison(self.workspace.output_dir)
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
        print_sync_hint(self.workspace.output_dir)
        return len(finished) == len(self.variants)

    def _plan_jobs(self, inputs: Inputs) -> None:
        sweep, sweeper = self.sweep, self.sweep.config.hydra.sweeper
        n_jobs = sweep.arrange_jobs(max(len(variant.intentions) for variant in self.variants))
        n_jobs *= sweeper.get("n_jobs", 1) if sweep.search else len(self.variants)
        at_once = resources.jobs_at_once(sweep.config.hydra.launcher, n_jobs)

        for corpus, digest in inputs.corpora.values():
            self.workspace.store_corpus(corpus, digest)
        digests = {key: digest for key, (_, digest) in inputs.corpora.items()}
        complete = [v.name for v in self.variants if result_folder.is_complete(v.folder)]
        self.workspace.write_plan(Plan(digests, sweep.swept, complete, sweep.search, at_once))

    def _try_to_conclude(self, variant: Variant) -> bool:
        from intentinf.pipeline.findings import gather

        try:
            if result_folder.is_complete(variant.folder):
                logger.info("Already complete: %s", variant.folder)
            elif findings := gather(variant, self.workspace):
                from intentinf.pipeline.shards import sample_on_launcher
                from intentinf.pipeline.stage import conclude

                overrides, _ = next(iter(self.sweep.variants.values()))
                distribute = partial(sample_on_launcher, self.sweep.config, overrides)
                conclude(variant, findings, self.workspace, distribute)
        except Exception as error:
            console.report(error, f"No result for {variant.name or variant.settings.title}")
            return False
        return True

    def _compare(self, finished: list[Variant]) -> None:
        from intentinf.reporting import comparison
        from intentinf.reporting.terminal import say

        rows = [
            comparison.Variant(
                variant.name,
                swept_values(self.sweep.variants[variant.name][0], self.sweep.swept),
                metrics,
                variant.folder,
            )
            for variant in finished
            if (metrics := read_json(variant.folder / result_folder.METRICS))
        ]
        if rows:
            with result_folder.replacing_comparison(self.workspace.output_dir) as draft:
                comparison.write_comparison(rows, draft)
            say(f"Comparison: {self.workspace.output_dir / 'comparison.html'}")

    def _search_as_variant(self) -> Variant:
        """A search has one result, that of its best trial, and its space is part of what it is."""
        first = self.variants[0]
        search = OmegaConf.to_container(self.sweep.config.hydra.sweeper)
        corners = [variant.name for variant in self.variants]
        return replace(first, name="", identity=first.identity | {"the search": [search, corners]})

    def _best_trial(self) -> Variant:
        trials = [read_json(path) for path in sorted(self.workspace.trials.glob("[!.]*.json"))]
        if not trials:
            raise IntentinfError("No trial has a score; see the errors above.")
        best = min(trials, key=lambda trial: trial["validation_score"])
        name = variant_name(swept_values(best["overrides"], self.sweep.swept))
        logger.info("The best of %d trials is %s.", len(trials), name)
        return replace(self.variants[0], settings=self.sweep.compose(best["overrides"]))


def _prepare_sampler(variant: Variant) -> None:
    """Compile or find the GPU now, so that neither can fail after hours of training."""
    sampler = variant.settings.sampler
    if isinstance(sampler, StanConfig) and len(variant.intentions) > 1:
        from intentinf.bayes.compilation import compiled, stan_source

        compiled(stan_source(sampler.stan_file))
    elif isinstance(sampler, FilterConfig) and sampler.device == "cuda":
        from intentinf.bayes.filter import device_of

        device_of(sampler)
