"""Scores of probabilities against labels, on plain arrays.

`probability` has the intentions on its last axis, and `labels` has an index for each entry of its
first: (S, N) or (S, F, N) against (S,).
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.stats import bootstrap

from intentinf.bayes.probability import of_label, surprise
from intentinf.evaluation.intervals import accuracy_band

BINS = 10
SURE = 0.9
RESAMPLES = 2000
_TIE_TOLERANCE = 1e-9  # relative; what rounding alone can put between equal answers


def leaders(probability: np.ndarray) -> np.ndarray:
    """One vote for the top intention, which ties divide between them."""
    tied = probability >= probability.max(axis=-1, keepdims=True) * (1 - _TIE_TOLERANCE)
    return tied / tied.sum(axis=-1, keepdims=True)


def credit(probability: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The accuracy of each prediction."""
    return of_label(leaders(probability), labels)


def accuracy(probability: np.ndarray, labels: np.ndarray) -> float:
    return float(credit(probability, labels).mean())


def log_loss(probability: np.ndarray, labels: np.ndarray) -> float:
    return float(surprise(probability, labels).mean())


class CalibrationError(NamedTuple):
    error: float  # the gap between the leader's probability and its accuracy, over ten bins
    noise: float  # the error that chance alone would give to perfect probabilities


def calibration_error(
    probability: np.ndarray, labels: np.ndarray, sequences: np.ndarray | None = None
) -> CalibrationError:
    """`sequences` gives each label's sequence, where several rows come from one."""
    scores = Outcomes.of(probability, labels, sequences).overall()
    return CalibrationError(scores["calibration_error"], scores["calibration_noise"])


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def paired_interval(
    differences: np.ndarray, groups: np.ndarray | None = None, seed: int = 0
) -> Interval:
    """The mean of per-sequence differences, with a 90% bootstrap interval over whole groups."""
    differences = differences.reshape(len(differences), -1).mean(axis=1)
    members = np.arange(len(differences)) if groups is None else pd.factorize(groups)[0]
    totals, sizes = np.bincount(members, differences), np.bincount(members)
    low = high = differences.mean()
    if np.ptp(totals / sizes):
        low, high = bootstrap(
            (totals, sizes),
            lambda total, size, axis: total.sum(axis) / size.sum(axis),
            paired=True,
            n_resamples=RESAMPLES,
            batch=100,
            confidence_level=0.9,
            method="percentile",
            rng=seed,
        ).confidence_interval
    return Interval(float(differences.mean()), float(low), float(high))


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What scoring needs of each prediction. The four arrays have one shape."""

    credit: np.ndarray
    surprise: np.ndarray
    confidence: np.ndarray
    sequence: np.ndarray

    @classmethod
    def of(
        cls, probability: np.ndarray, labels: np.ndarray, sequences: np.ndarray | None = None
    ) -> Self:
        confidence = probability.max(axis=-1).clip(max=1)
        owners = np.arange(len(labels)) if sequences is None else sequences
        sequence = np.broadcast_to(owners, confidence.T.shape).T
        return cls(credit(probability, labels), surprise(probability, labels), confidence, sequence)

    def overall(self) -> dict[str, float]:
        return {name: column.item() for name, column in self.by(0).items()}

    def by(self, groups: np.ndarray | int, people: np.ndarray | None = None) -> pd.DataFrame:
        """A row of scores for each of the groups 0, 1, …, which broadcast to the predictions.
        Given each sequence's person, the accuracy has an interval."""
        group = np.broadcast_to(groups, self.credit.shape).ravel()
        n = np.bincount(group)
        cell = group * BINS + self._bins()
        gap = np.bincount(cell, (self.credit - self.confidence).ravel(), len(n) * BINS)

        # A sequence's predictions in one bin are right or wrong together, so their deviations
        # add up before they are squared.
        deviation = np.sqrt(self.confidence * (1 - self.confidence)).ravel()
        n_sequences = self.sequence.max() + 1
        member, clusters = pd.factorize(cell * n_sequences + self.sequence.ravel())
        squares = np.bincount(member, deviation) ** 2
        variance = np.bincount(clusters // n_sequences, squares, len(n) * BINS)
        expected_gap = np.sqrt(2 / np.pi * variance)

        band = {}
        if people is not None:
            ends = accuracy_band(self.credit.ravel(), group, people[self.sequence.ravel()])
            band = dict(zip(("accuracy_low", "accuracy_high"), ends, strict=True))
        return pd.DataFrame(
            {
                "n": n,
                "accuracy": np.bincount(group, self.credit.ravel()) / n,
                **band,
                "log_loss": np.bincount(group, self.surprise.ravel()) / n,
                "calibration_error": np.abs(gap).reshape(-1, BINS).sum(axis=1) / n,
                "calibration_noise": expected_gap.reshape(-1, BINS).sum(axis=1) / n,
            }
        )

    def when_sure(self) -> dict[str, float]:
        """How many answers claim `SURE` or more, and how many of those are right."""
        is_sure = self.confidence >= SURE
        return {"n": int(is_sure.sum()), "right": float(self.credit[is_sure].sum())}

    def reliability(self) -> pd.DataFrame:
        """For each bin in use, how sure the leader was and how often it was right."""
        frame = pd.DataFrame(
            {"confidence": self.confidence.ravel(), "accuracy": self.credit.ravel()}
        )
        bins = frame.groupby(self._bins())
        return bins.mean().assign(n=bins.size())

    def _bins(self) -> np.ndarray:
        return np.minimum((self.confidence.ravel() * BINS).astype(np.int64), BINS - 1)
