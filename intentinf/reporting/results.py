"""Everything that one variant's run found, as the terminal, the page and W&B take it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from intentinf.bayes.evidence import Evidence
from intentinf.bayes.posteriors import Posteriors
from intentinf.data.sequences import Sequences
from intentinf.environment import versions
from intentinf.evaluation.findings import Findings

if TYPE_CHECKING:
    from intentinf.recognition.model import Model


@dataclass(frozen=True, eq=False)
class Results:
    name: str
    posteriors: Posteriors
    metrics: dict[str, Any]  # the content of metrics.json
    sequences: Sequences | None  # with its training sequences; None where only evidence was given
    curves: dict[str, list[dict[str, float]]]  # by network: rows of epoch, train_loss, val_loss
    config: dict[str, Any]
    versions: dict[str, str]
    explained: "tuple[Model, Sequences] | None" = None  # what made the evidence, and of what
    in_sweep: bool = False  # with a comparison in the folder above

    @classmethod
    def of(
        cls,
        name: str,
        findings: Findings,
        posteriors: Posteriors,
        metrics: dict[str, Any],
        config: dict[str, Any],
    ) -> Self:
        curves = {job: about["curve"] for job, about in findings.training.items() if about["curve"]}
        sequences, explained = findings.sequences, findings.explained
        return cls(name, posteriors, metrics, sequences, curves, config, versions(), explained)

    @property
    def evidence(self) -> Evidence:
        return self.posteriors.evidence

    @property
    def labels(self) -> np.ndarray:
        return self.evidence.labels
