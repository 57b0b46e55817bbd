"""What is known of some sequences before any sampling. The command line and Python both use it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.bayes.evidence import Evidence
from intentinf.bayes.posteriors import Posteriors
from intentinf.bayes.probability import Prior, resolve_prior, surprise
from intentinf.data.copies import copies_of
from intentinf.data.folds import people_of
from intentinf.data.ragged import Ragged, prefix_lengths
from intentinf.data.sequences import Sequences
from intentinf.evaluation.metrics import score

if TYPE_CHECKING:
    from intentinf.recognition.model import Model


@dataclass
class Findings:
    evidence: Evidence
    sequences: Sequences | None = None  # with those for training
    baselines: dict[str, Ragged] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)  # each job's summary
    metrics: dict[str, Any] = field(default_factory=dict)  # those that need more than the evidence
    timings: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    explained: "tuple[Model, Sequences] | None" = None
    aliases: dict[str, str] = field(default_factory=dict)  # see `Schema.aliases`
    validation: pd.DataFrame | None = None  # `sequence_id`, `person` and `log_loss`

    @classmethod
    def of_test(
        cls, model: "Model", sequences: Sequences, prior: Prior, evidence: Evidence | None = None
    ) -> Self:
        """The model learnt from the training sequences among these, and is tried on the others."""
        from intentinf.evaluation.model_metrics import model_metrics

        test = sequences.take(~sequences.is_training)
        evidence = evidence or model.evidence(test)
        weights = resolve_prior(prior, model.intentions, evidence.prior)
        copies = copies_of(sequences, sequences.is_training) & (sequences.labels >= 0)
        metrics = model_metrics(model, test, evidence, weights) | {"n_copies": int(copies.sum())}
        if model.switching and sequences.is_cut_at_labels:
            from intentinf.evaluation.streams import stream_metrics

            metrics["stream"] = stream_metrics(model, sequences, weights)
        return cls(
            evidence,
            sequences,
            metrics=metrics,
            notes=list(sequences.notes) if sequences.simulated else [],
            explained=(model, test),
            aliases=sequences.schema.aliases,
            validation=model.calibration.validation_losses(),
        )

    @classmethod
    def of_prediction(
        cls, model: "Model", sequences: Sequences, prior: Prior, switch_rate: float | str
    ) -> Self:
        from intentinf.recognition.prediction import evidence_under

        weights = resolve_prior(prior, model.intentions, model.calibration.prior)
        priors = np.broadcast_to(weights, (len(sequences), len(weights)))
        evidence = evidence_under(model, sequences, priors, switch_rate)
        notes = model.mismatches(sequences)
        if not len(model.trained_on) and (sequences.labels >= 0).any():
            notes.append(
                "This model is of an earlier release, which kept no record of its training "
                "sequences; if this log holds some, the scores flatter it."
            )
        evidence, aliases = (
            replace(evidence, prior=model.calibration.prior),
            sequences.schema.aliases,
        )
        return cls(evidence, notes=notes, explained=(model, sequences), aliases=aliases)

    @classmethod
    def of_cross_validation(
        cls, evidence: Evidence, sequences: Sequences, baselines: dict[str, Ragged]
    ) -> Self:
        note = (
            "These are the training sequences, each scored by a model that never saw it; nor its "
            "user, where several users performed the intention."
        )
        if n_left := (~sequences.is_training).sum():
            note += f" The data set's {n_left:,} test or unlabelled sequences were not touched."
        seen = prefix_lengths(evidence.steps.lengths, TEN_FRACTIONS)
        probability = evidence.probability(np.asarray(evidence.prior)).at_prefixes(seen)
        losses = evidence.table[["sequence_id"]].assign(
            person=people_of(evidence.table["user"], evidence.virtual_users),
            log_loss=surprise(probability, evidence.labels).mean(axis=1),
        )
        return cls(
            *(evidence, sequences, baselines),
            metrics={"validation_score": float(losses["log_loss"].mean()), "cross_validated": True},
            notes=[note],
            aliases=sequences.schema.aliases,
            validation=losses,
        )

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        with timed(self.timings, name):
            yield

    def scored(self, posteriors: Posteriors, group_by: Sequence[str], seed: int) -> dict[str, Any]:
        """The content of metrics.json."""
        return {
            **score(posteriors, self.baselines, group_by, seed, self.aliases),
            **self.metrics,
            "convergence": posteriors.convergence(),
            **({"pooled": posteriors.pooled.convergence()} if posteriors.pooled else {}),
            "columns": self.aliases,
            "timings": self.timings,
            "notes": self.notes,
        }


@contextmanager
def timed(timings: dict[str, float], name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    timings[name] = time.perf_counter() - started
