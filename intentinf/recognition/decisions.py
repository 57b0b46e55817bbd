"""How the model did on sequences that it had not seen, and so how sure it must be to decide."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincc, expit, ndtri, stdtrit

from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.bayes.probability import posterior, surprise
from intentinf.data.ragged import Ragged, prefix_lengths

CONFIDENCE = 0.95  # that the true error rate is within the one asked for
_CANDIDATES = expit(np.linspace(9, 0.1, 90))  # from 0.9999 down to just above a half
# One person's errors are taken to go together at least this much: a few cannot show that they do.
_LEAST_CORRELATION = 0.2
_FIX = "train on more people or on more of the rarest intention, or allow a higher rate"
_RANKINGS_KEPT = 256
_ONE_IN = 20  # familiar sequences is taken for unfamiliar


@dataclass(frozen=True, eq=False)
class HeldOut:
    log_likelihood: Ragged  # steps × intentions, calibrated
    misfit: Ragged
    labels: np.ndarray
    people: np.ndarray  # a number for each sequence; those of one person share it
    _ranked: dict[int, np.ndarray] = field(default_factory=dict, init=False)  # misfits, by step

    @classmethod
    def from_arrays(
        cls,
        log_likelihood: np.ndarray,
        misfit: np.ndarray,
        offsets: np.ndarray,
        **others: np.ndarray,
    ) -> Self:
        return cls(Ragged(log_likelihood, offsets), Ragged(misfit, offsets), **others)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        steps = {"log_likelihood": self.log_likelihood.values, "misfit": self.misfit.values}
        return steps | {
            "offsets": self.misfit.offsets,
            "labels": self.labels,
            "people": self.people,
        }

    def probability(self, prior: np.ndarray) -> Ragged:
        return self.log_likelihood.like(posterior(self.log_likelihood.values, prior))

    def log_loss(self, prior: np.ndarray) -> float:
        return float(self.losses(prior).mean())

    def losses(self, prior: np.ndarray) -> np.ndarray:
        """Each sequence's, over ten fractions."""
        seen = prefix_lengths(self.misfit.lengths, TEN_FRACTIONS)
        return surprise(self.probability(prior).at_prefixes(seen), self.labels).mean(axis=1)

    def novelty(self, misfit: ArrayLike, n_actions: int) -> Any:
        """The part of held-out sequences that fitted better after as many actions."""
        seen = min(n_actions, self._longest)
        if (ranked := self._ranked.get(seen)) is None:
            last = self.misfit.offsets[:-1] + np.minimum(seen, self.misfit.lengths) - 1
            ranked = np.sort(self.misfit.values[last])
            if len(self._ranked) < _RANKINGS_KEPT:
                self._ranked[seen] = ranked
        return ranked.searchsorted(misfit) / (len(ranked) + 1)

    def novelties(self, misfit: Ragged) -> np.ndarray:
        """After every step."""
        found = np.empty(len(misfit.values))
        seen = np.minimum(misfit.positions + 1, self._longest)
        order = np.argsort(seen, kind="stable")
        for steps in np.split(order, np.flatnonzero(np.diff(seen[order])) + 1):
            found[steps] = self.novelty(misfit.values[steps], seen[steps[0]])
        return found

    def is_unfamiliar(self, novelty: float) -> bool | None:
        """None if there are too few held-out sequences to say."""
        ranks = len(self.labels) + 1
        return _ONE_IN * round(ranks * (1 - novelty)) <= ranks if ranks >= _ONE_IN else None

    @cached_property
    def _longest(self) -> int:
        return int(self.misfit.lengths.max())


class Threshold(NamedTuple):
    probability: float | None  # None: never decide
    reason: str | None = None


class Decisions(NamedTuple):
    """Each sequence's first decision."""

    sequences: np.ndarray  # those that have one
    n_actions: np.ndarray
    chosen: np.ndarray


def sureness(probability: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The lower of each probability and what it would be under an even prior.

    So a common intention needs evidence as any other does, and a rare one needs more.
    """
    even = probability / np.where(prior > 0, prior, np.inf)
    return np.minimum(probability, even / even.sum(axis=-1, keepdims=True))


def first_decisions(sure: Ragged, threshold: float) -> Decisions:
    steps, chosen = np.nonzero(sure.values >= threshold)
    sequences, first = np.unique(sure.owners[steps], return_index=True)
    return Decisions(sequences, sure.positions[steps[first]] + 1, chosen[first])


def find_threshold(held_out: HeldOut | None, prior: np.ndarray, error_rate: float) -> Threshold:
    """The lowest threshold at which first decisions are shown to be right often enough.

    That must hold for the training mix of intentions, for an even one and for the prior's.
    Candidates are tested from a strict one down until one fails. Testing in a fixed order keeps
    the confidence without a correction (Angelopoulos et al. 2021, "Learn then Test").
    """
    if np.count_nonzero(prior) < 2:
        return Threshold(None, "The prior allows one intention only, so no action can decide.")
    needed = math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-error_rate))
    possible = np.flatnonzero(prior[held_out.labels] > 0) if held_out else np.array([])
    if held_out is None or len(possible) < needed:
        return Threshold(
            None,
            f"An error rate of {error_rate:g} needs at least {needed} held-out sequences, and "
            f"the model has {len(possible)}; train on more, or allow a higher rate.",
        )
    probability = held_out.probability(prior).take(possible)
    sure = probability.like(sureness(probability.values, prior))
    labels, people = held_out.labels[possible], held_out.people[possible]
    evenly = 1 / np.bincount(labels)[labels]
    mixes = (np.ones(len(labels)), evenly, evenly * prior[labels])

    def risk(decided: np.ndarray, wrong: np.ndarray) -> float:
        samples = ((mix[decided] / mix.max(), people[decided]) for mix in mixes)
        return max(_chance_above(error_rate, wrong, *sample) for sample in samples)

    # No decision is made that the model itself thinks riskier than the rate.
    lowest = max(1 - error_rate, _CANDIDATES[-1])
    candidates = [*_CANDIDATES[lowest < _CANDIDATES], lowest]
    outcomes = [first_decisions(sure, candidate) for candidate in candidates]
    expected = [
        risk(decided, 1 - sure.values[sure.offsets[decided] + n_actions - 1, chosen])
        for decided, n_actions, chosen in outcomes
    ]
    # A test on a few decisions would fail by chance and end the search, so it begins where the
    # model's own probabilities first promise nearly the clearest pass, be they right or not.
    promise = -ndtri(np.clip(expected, 1e-9, 1 - 1e-9))
    start = np.argmax(promise >= promise.max() - 0.25 * abs(promise.max()))
    found = Threshold(
        None,
        f"No threshold is shown to keep first decisions within an error rate of {error_rate:g} on "
        f"the model's {len(possible)} held-out sequences; {_FIX}.",
    )
    for candidate, (decided, _, chosen) in zip(candidates[start:], outcomes[start:], strict=True):
        if risk(decided, chosen != labels[decided]) > 1 - CONFIDENCE:
            break
        found = Threshold(float(candidate))
    return found


def _chance_above(rate: float, wrong: np.ndarray, weights: np.ndarray, people: np.ndarray) -> float:
    """The p-value against the weighted error being above the rate. No weight is above 1.

    For equal weights and independent decisions this is the exact binomial test. Otherwise the sums
    of wrong and of right decisions are taken as Gamma variables, and the first gets one more error
    of the largest weight (Fay and Feuer 1997).
    """
    right = 1 - wrong
    if not right.any() or people.min() == people.max():
        return 1.0
    effect = _design_effect(wrong, weights, people)
    means = np.array([weights @ wrong + effect, weights @ right])
    scales = effect * np.array([weights**2 @ wrong + effect, weights**2 @ right]) / means
    odds = rate / (1 - rate) * scales[1] / scales[0]
    return float(betaincc(*(means / scales), odds / (1 + odds)))


def _design_effect(wrong: np.ndarray, weights: np.ndarray, people: np.ndarray) -> float:
    """How many decisions count as one, since people differ (Korn and Graubard 1998)."""
    n, n_people = len(people), np.count_nonzero(np.bincount(people))

    def inflation(values: np.ndarray) -> float:
        alone = values @ values
        return np.square(np.bincount(people, values)).sum() / alone if alone else 1.0

    size = inflation(weights)
    residuals = weights * (wrong - np.average(wrong, weights=weights))
    seen = inflation(residuals) * (1 - 1 / n) / (1 - 1 / n_people)
    few_people = (stdtrit(n_people - 1, CONFIDENCE) / stdtrit(n - 1, CONFIDENCE)) ** 2
    return few_people * np.clip(seen, 1 + _LEAST_CORRELATION * (size - 1), size)
