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

    Candidates get an exact binomial test each, from a strict one down until one fails. Testing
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
    n_decided, n_wrong, promise = np.zeros((3, len(_CANDIDATES)))
    for index, candidate in enumerate(_CANDIDATES):
        decided, seen, chosen = first_decisions(probability, candidate)
        n_decided[index], n_wrong[index] = len(decided), (chosen != labels[decided]).sum()
        if len(decided) >= needed:
            claimed = probability.values[probability.offsets[decided] + seen - 1, chosen].mean()
            promise[index] = (claimed - 1 + error_rate) * math.sqrt(len(decided))
    # A test on a few decisions would fail by chance and end the search, so it begins where the
    # model's own probabilities first promise nearly the clearest pass. That looks at no label.
    for index in range(np.argmax(promise >= 0.75 * promise.max()), len(_CANDIDATES)):
        if bdtr(n_wrong[index], int(n_decided[index]), error_rate) > 1 - CONFIDENCE:
            break
        found = Threshold(float(_CANDIDATES[index]))
    return found


def first_decisions(
    probability: Ragged, threshold: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sequences that reach the threshold, after how many actions, and for which intention."""
    sure, chosen = np.nonzero(probability.values >= threshold)
    decided, first = np.unique(probability.owners[sure], return_index=True)
    return decided, probability.positions[sure[first]] + 1, chosen[first]
