"""Scores, figures and the report from Python."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from intentinf.bayes.config import TEN_FRACTIONS, InferenceConfig, SamplerChoice
from intentinf.bayes.evidence import column_named
from intentinf.bayes.inference import infer
from intentinf.bayes.probability import Prior, resolve_prior
from intentinf.bayes.sampling import sampler_of, with_column
from intentinf.data.loading import Events, read_events
from intentinf.data.sequences import TEST, TRAIN, VALIDATION, Sequences
from intentinf.errors import InputError
from intentinf.evaluation.findings import Findings
from intentinf.reporting.cards import cards
from intentinf.reporting.exhibits import Chart, Exhibits, make_exhibits
from intentinf.reporting.page import write_report
from intentinf.reporting.rendering import rendered
from intentinf.reporting.results import Results

if TYPE_CHECKING:
    import xarray as xr

    from intentinf.recognition.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What the command line writes into a result folder."""

    results: Results

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        return self.results.metrics

    @cached_property
    def posteriors(self) -> pd.DataFrame:
        """The rows of posteriors.csv."""
        return self.results.posteriors.to_frame()

    @property
    def draws(self) -> "xr.Dataset | None":
        return self.results.posteriors.saved_draws

    @property
    def figures(self) -> dict[str, Chart]:
        return {chart.name: chart for chart in self._exhibits.charts}

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {table.name: table.frame for table in self._exhibits.tables}

    def report(self, path: str | PathLike[str] = "report.html", *, figures: bool = False) -> Path:
        """Write the page and, with `figures`, figures/ and tables/ beside it."""
        page = Path(path).expanduser()
        write_report(self.results, page.parent, figures, page.name)
        return page

    def __repr__(self) -> str:
        simulated = ["These data are simulated."] * self.results.evidence.simulated
        return "\n".join(
            [*simulated, *(f"{q} {a}. {detail}" for q, a, detail in cards(self.results))]
        )

    def _repr_html_(self) -> str:
        chart = self.figures.get("scores_by_fraction")
        return rendered("cell.html", cards=cards(self.results), chart=chart, metrics=self.metrics)

    @cached_property
    def _exhibits(self) -> Exhibits:
        return make_exhibits(self.results, None)


@dataclass
class _Stage:
    """The Bayesian stage and the scoring."""

    inference: InferenceConfig
    sampler: SamplerChoice
    group_by: Sequence[str] | str
    seed: int

    def check(self, sequences: Sequences) -> None:
        """Fail now, and not after training."""
        self.group_by = [self.group_by] if isinstance(self.group_by, str) else self.group_by
        for name in self.group_by:
            column_named(name, sequences.table, sequences.schema.aliases, "group_by")
        self.sampler = with_column(self.sampler, sequences.table, sequences.schema.aliases)
        sampler_of(self.sampler)

    def run(self, name: str, findings: Findings) -> Evaluation:
        inference = self.inference
        with findings.timing("sampling"):
            posteriors = infer(
                *(findings.evidence, inference.fractions, inference.alpha, self.sampler, self.seed),
                prior=inference.prior,
            )
        metrics = findings.scored(posteriors, self.group_by, self.seed)
        config = {"fractions": inference.fractions, "alpha": float(inference.alpha)}
        config |= {"sampler": posteriors.sampler, "seed": int(self.seed)}
        return Evaluation(Results.of(name, findings, posteriors, metrics, config))


def evaluate(
    model: "Model",
    events: Events,
    *,
    prior: Prior = InferenceConfig.prior,
    fractions: Sequence[float] = TEN_FRACTIONS,
    alpha: float = InferenceConfig.alpha,
    sampler: SamplerChoice = "filter",
    group_by: Sequence[str] | str = (),
    baselines: bool = True,
    seed: int = 0,
    **reading: Any,
) -> Evaluation:
    """Score a model on the sequences of a log that it did not learn from.

    If the log also holds all that it did learn from, the baselines learn from those too, as in
    `task=train`. Otherwise this is `task=predict`. The arguments are those of `model.predict`.
    """
    stage = _Stage(InferenceConfig(list(fractions), alpha, prior), sampler, group_by, seed)
    sequences = model.read(events, reading)
    stage.check(sequences)
    whole = _with_training_marked(model, sequences)
    if whole is None:
        return stage.run("evaluation", Findings.of_prediction(model, sequences, prior, 0))
    findings = Findings.of_test(model, whole, prior)
    findings.notes += model.mismatches(whole.take(~whole.is_training))
    if baselines and (findings.evidence.labels >= 0).any():
        from intentinf.evaluation.baselines import baseline_probabilities

        with findings.timing("baselines"):
            findings.baselines = baseline_probabilities(whole, seed=0)
    return stage.run("evaluation", findings)


def cross_validate(
    events: Events,
    folds: int | str = 5,
    *,
    prior: Prior = InferenceConfig.prior,
    fractions: Sequence[float] = TEN_FRACTIONS,
    alpha: float = InferenceConfig.alpha,
    sampler: SamplerChoice = "filter",
    group_by: Sequence[str] | str = (),
    baselines: bool = True,
    threads: int = 1,
    **fitting: Any,
) -> Evaluation:
    """Score each training sequence by a model that never saw its user, as `task=cross_validate`.

    `folds` is their number, or "users" to leave out one user at a time. The other keywords are
    those of `evaluate` and of `fit`.
    """
    from intentinf.evaluation.cross_validation import out_of_fold
    from intentinf.training.fitting import recipe_of, using_threads

    if folds not in ("users", "each") and not (type(folds) is int and folds > 1):
        raise InputError(f"folds is {folds!r}; it must be 'users', or at least 2.")
    of_recipe = fitting.keys() & inspect.signature(recipe_of).parameters
    recipe = recipe_of(**{key: fitting.pop(key) for key in of_recipe})
    stage = _Stage(InferenceConfig(list(fractions), alpha, prior), sampler, group_by, recipe.seed)
    sequences = read_events(events, {"test_fraction": 0, **fitting}, for_training=True)
    stage.check(sequences)
    resolve_prior(prior, sequences.intentions)
    with using_threads(threads):
        evidence, rivals = out_of_fold(sequences, recipe, folds, baselines)
    return stage.run("cross-validation", Findings.of_cross_validation(evidence, sequences, rivals))


def _with_training_marked(model: "Model", sequences: Sequences) -> Sequences | None:
    """None unless they are the model's training sequences and some others, of its intentions."""
    prints, split = model.fingerprints(sequences), sequences.table["split"]
    is_seen = np.isin(prints, model.trained_on)
    has_all = is_seen.any() and np.isin(model.trained_on, prints).all() and not is_seen.all()
    if not has_all or set(sequences.intentions) != set(model.intentions):
        return None
    is_marked = split.isin([TRAIN, VALIDATION])
    split = split.mask(is_seen & ~is_marked, TRAIN).mask(~is_seen & is_marked, TEST)
    return sequences.assign(split=split).among(model.intentions)
