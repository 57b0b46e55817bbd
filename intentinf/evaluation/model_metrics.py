"""The scores that need the model itself, and not only its evidence."""

from typing import Any

import numpy as np

from intentinf.bayes.evidence import Evidence
from intentinf.data.ragged import Ragged
from intentinf.data.sequences import Sequences
from intentinf.recognition.calibration import Calibration
from intentinf.recognition.config import ERROR_RATES
from intentinf.recognition.model import Model

_MOST_SEQUENCES = 1000  # for the next-action accuracy, which runs every network once more


def model_metrics(
    model: Model, sequences: Sequences, evidence: Evidence, prior: np.ndarray
) -> dict[str, Any]:
    """`evidence` is the model's, on these sequences."""
    return {
        **calibration_metrics(model.calibration, evidence, prior),
        "held_out_log_loss": model.calibration.log_losses,
        "next_action_accuracy": _next_action_accuracy(
            model, sequences, evidence.probability(prior), prior
        ),
    }


def calibration_metrics(
    calibration: Calibration, evidence: Evidence, prior: np.ndarray
) -> dict[str, Any]:
    scored = evidence.take(evidence.labels >= 0)
    rates = ERROR_RATES if len(scored.table) else ()
    return {
        "validation_score": calibration.validation_score,
        "decisions": [_decisions(calibration, scored, prior, rate) for rate in rates],
    }


def _next_action_accuracy(
    model: Model, sequences: Sequences, probability: Ragged, prior: np.ndarray
) -> float:
    """How often the likeliest next action, averaged over intentions, was the one taken."""
    places = np.linspace(0, len(sequences) - 1, min(len(sequences), _MOST_SEQUENCES))
    sample = places.round().astype(int)
    encoded, after = model.encode(sequences.take(sample)), probability.take(sample)
    before = np.where(after.positions[:, None] == 0, prior, np.roll(after.values, 1, axis=0))
    is_known = model.sources.is_known.numpy()[encoded.actions.values]
    known = encoded.where(is_known)
    right = model.sources.networks.likeliest(known, before[is_known]) == known.actions.values
    return float(right.sum() / len(is_known))


def _decisions(
    calibration: Calibration, evidence: Evidence, prior: np.ndarray, error_rate: float
) -> dict[str, Any]:
    labels, threshold = evidence.labels, calibration.threshold(error_rate, prior)
    decided, seen, chosen = calibration.first_decisions(evidence, prior, error_rate)
    truth = labels[decided]
    wrong = chosen != truth
    return {
        "error_rate": error_rate,
        "threshold": threshold.probability,
        "reason": threshold.reason,
        "decided": len(decided) / len(labels),
        "error": _mean(wrong),
        "mean_actions_seen": _mean(seen),
        "mean_fraction_seen": _mean(seen / evidence.steps.lengths[decided]),
        "by_intention": {
            name: {
                "n_sequences": int((labels == index).sum()),
                "n_decided": int((truth == index).sum()),
                "error": _mean(wrong[truth == index]),
                "n_chosen": int((chosen == index).sum()),
                "error_when_chosen": _mean(wrong[chosen == index]),
            }
            for index, name in enumerate(evidence.intentions)
        },
    }


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
