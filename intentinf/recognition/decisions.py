"""How sure the model must be before it decides."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, expit

from intentinf.data.ragged import Ragged
from intentinf.recognition.held_out import HeldOut

CONFIDENCE = 0.95  # that the true error rate is within the one asked for
_CANDIDATES = expit(np.linspace(9, 0.1, 90))  # from 0.9999 down to just above a half


class Threshold(NamedTuple):
    probability: float | None  # None: never decide
    reason: str | None = None


def find_threshold(held_out: HeldOut | None, prior: np.ndarray, error_rate: float) -> Threshold:
    """The lowest threshold at which a sequence's first decision is provably right often enough.

    Candidates get an exact binomial test each, from the strictest down until one fails. Testing
    in a fixed order keeps the confidence without a correction (Angelopoulos et al. 2021, "Learn
    then Test").
    """
    needed = math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-error_rate))
    possible = np.flatnonzero(prior[held_out.labels] > 0) if held_out else np.array([])
    if held_out is None or len(possible) < needed:
        return Threshold(
            None,
            f"An error rate of {error_rate:g} needs at least {needed} held-out sequences, and "
            f"the model has {len(possible)}; train on more, or allow a higher rate.",
        )
    probability, labels = held_out.probability(prior).take(possible), held_out.labels[possible]
    found = Threshold(
        None,
        f"No threshold is shown to keep first decisions within an error rate of {error_rate:g} on "
        f"the model's {len(possible)} held-out sequences; train on more, or allow a higher rate.",
    )
    for candidate in _CANDIDATES:
        decided, _, chosen = first_decisions(probability, candidate)
        # A test on a few decisions would fail by chance and end the search. Which candidates are
        # skipped does not depend on who was right, so the bound stands.
        if len(decided) < np.clip(len(labels) / 2, needed, 4 * needed):
            continue
        errors = np.count_nonzero(chosen != labels[decided])
        if bdtr(errors, len(decided), error_rate) > 1 - CONFIDENCE:
            break
        found = Threshold(float(candidate))
    return found


def first_decisions(
    probability: Ragged, threshold: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sequences that reach the threshold, after how many actions, and for which intention."""
    sure, chosen = np.nonzero(probability.values >= threshold)
    decided, first = np.unique(probability.owners[sure], return_index=True)
    return decided, probability.positions[sure[first]] + 1, chosen[first]
