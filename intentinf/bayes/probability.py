"""The chance that a whole sequence has each intention: its prior, and what a wrong one costs."""

from collections.abc import Mapping, Sequence

import numpy as np

from intentinf.bayes.config import LEARNED, UNIFORM
from intentinf.data.labels import caseless
from intentinf.errors import InputError

PROBABILITY_FLOOR = 1e-6
Prior = str | Mapping[str, float] | Sequence[float] | np.ndarray | None


def posterior(log_likelihood: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Bayes' rule along the last axis. A prior of zero stays zero, whatever the evidence."""
    possible = np.where(prior > 0, log_likelihood, -np.inf)
    joint = prior * np.exp(possible - possible.max(axis=-1, keepdims=True))
    return joint / joint.sum(axis=-1, keepdims=True)


def of_label(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return values[np.arange(len(labels)), ..., labels]


def surprise(probability: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The log loss of each prediction, in nats."""
    return -np.log(np.clip(of_label(probability, labels), PROBABILITY_FLOOR, 1.0))


def learn_prior(labels: np.ndarray, n_intentions: int) -> np.ndarray:
    """How common each intention is, shrunk towards uniform as far as the counts could be chance.

    As in James and Stein's estimator, the pull is the spread that chance gives over the one seen.
    """
    counts, even = np.bincount(labels, minlength=n_intentions), len(labels) / n_intentions
    by_chance, seen = n_intentions - 1, np.square(counts - even).sum() / even
    pull = by_chance / max(seen, by_chance)
    return pull / n_intentions + (1 - pull) * counts / len(labels)


def resolve_prior(
    prior: Prior, intentions: Sequence[str], learned: np.ndarray | None = None
) -> np.ndarray:
    """Probabilities in the order of `intentions`. Where none was learnt, `learned` is uniform."""
    if prior is None or isinstance(prior, str):
        if prior not in (None, LEARNED, UNIFORM):
            raise InputError(f"The prior is {prior!r}; use {LEARNED}, {UNIFORM} or weights.")
        uniform = np.full(len(intentions), 1 / len(intentions))
        return uniform if prior == UNIFORM or learned is None else learned
    if hasattr(prior, "to_dict"):  # a pandas Series, such as `value_counts()`, goes by name
        prior = dict(prior.to_dict())
    try:
        given = _in_order(prior, intentions) if isinstance(prior, Mapping) else prior
        weights = np.array(given, dtype=float)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(f"The prior {prior!r} must hold numbers, one per intention.") from None
    if weights.shape != (len(intentions),):
        raise InputError(f"The prior needs one weight for each of: {', '.join(intentions)}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise InputError("The prior's weights must be finite, none negative and not all zero.")
    weights /= weights.max()
    return weights / weights.sum()


def _in_order(prior: Mapping[str, float], intentions: Sequence[str]) -> list[float]:
    weights = {caseless(str(name)): weight for name, weight in prior.items()}
    keys = [caseless(intention) for intention in intentions]
    if len(weights) < len(prior):
        raise InputError("The prior names one intention twice; give each one weight.")
    if unknown := [str(name) for name in prior if caseless(str(name)) not in keys]:
        raise InputError(
            f"The prior names {unknown[0]!r}, but the intentions are: {', '.join(intentions)}."
        )
    if missing := [name for name in intentions if caseless(name) not in weights]:
        raise InputError(
            f"The prior leaves out {', '.join(missing)}; give each a weight (0 rules it out)."
        )
    return [weights[key] for key in keys]
