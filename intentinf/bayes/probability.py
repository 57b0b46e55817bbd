"""The chance that a whole sequence has each intention, and what a wrong one costs."""

import numpy as np

PROBABILITY_FLOOR = 1e-6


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
