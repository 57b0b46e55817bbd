"""The scores that need the model itself, and not only its evidence."""

from typing import Any

import numpy as np

from intentinf.bayes.evidence import Evidence
from intentinf.data.corpus import Corpus
from intentinf.data.ragged import Ragged
from intentinf.evaluation.metrics import true_labels
from intentinf.recognition.decisions import first_decisions, sureness
from intentinf.recognition.model import Model

ERROR_RATES = (0.2, 0.1, 0.05, 0.01)
_MOST_SEQUENCES = 1000  # for the next-action accuracy, which runs every network once more


def model_metrics(
    model: Model, corpus: Corpus, evidence: Evidence, prior: np.ndarray
) -> dict[str, Any]:
    """`evidence` is the model's, on this corpus."""
    probability = evidence.probability(prior)
    labels = true_labels(evidence)
    scored = (
        probability.like(sureness(probability.values, prior)).take(labels >= 0),
        labels[labels >= 0],
    )
    return {
        "validation_score": model.validation_score,
        "next_action_accuracy": _next_action_accuracy(model, corpus, probability, prior),
        "decisions": [_decisions(model, *scored, prior, rate) for rate in ERROR_RATES]
        if (labels >= 0).any()
        else [],
    }


def _next_action_accuracy(
    model: Model, corpus: Corpus, probability: Ragged, prior: np.ndarray
) -> float:
    """How often the likeliest next action, averaged over intentions, was the one taken."""
    sample = np.linspace(0, len(corpus) - 1, min(len(corpus), _MOST_SEQUENCES)).round().astype(int)
    tokens, after = model.parts.vocabulary.encode(corpus).take(sample), probability.take(sample)
    before = np.where(after.positions[:, None] == 0, prior, np.roll(after.values, 1, axis=0))
    is_known = model.parts.counts.is_known[tokens.values]
    known = tokens.where(is_known)
    right = model.parts.ensemble.likeliest(known, before[is_known]) == known.values
    return float(right.sum() / len(is_known))


def _decisions(
    model: Model, sure: Ragged, labels: np.ndarray, prior: np.ndarray, error_rate: float
) -> dict[str, Any]:
    threshold = model.threshold(prior, error_rate)
    decided, seen, chosen = first_decisions(sure, threshold.probability or np.inf)
    truth = labels[decided]
    wrong = chosen != truth
    return {
        "error_rate": error_rate,
        "threshold": threshold.probability,
        "reason": threshold.reason,
        "decided": len(decided) / len(labels),
        "error": _mean(wrong),
        "mean_actions_seen": _mean(seen),
        "mean_fraction_seen": _mean(seen / sure.lengths[decided]),
        "by_intention": {
            name: {
                "n_sequences": int((labels == index).sum()),
                "n_decided": int((truth == index).sum()),
                "error": _mean(wrong[truth == index]),
                "n_chosen": int((chosen == index).sum()),
                "error_when_chosen": _mean(wrong[chosen == index]),
            }
            for index, name in enumerate(model.intentions)
        },
    }


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
