"""Everything that one variant's run found, as the terminal, the page and W&B take it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from intentinf.bayes.evidence import Evidence
from intentinf.bayes.posteriors import Posteriors
from intentinf.data.sequences import Sequences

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

    @property
    def evidence(self) -> Evidence:
        return self.posteriors.evidence

    @property
    def labels(self) -> np.ndarray:
        return self.evidence.labels
