"""How the model did on sequences that it had not seen: the yardstick for new ones."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.data.prefixes import prefix_lengths
from intentinf.data.ragged import Ragged


@dataclass(frozen=True, eq=False)
class HeldOut:
    log_likelihood: Ragged  # steps × intentions, calibrated
    misfit: Ragged
    labels: np.ndarray

    def probability(self, prior: np.ndarray) -> Ragged:
        return self.log_likelihood.like(posterior(self.log_likelihood.values, prior))

    def log_loss(self) -> float:
        """Over ten fractions of each sequence, with a uniform prior."""
        seen = prefix_lengths(self.misfit.lengths, TEN_FRACTIONS)
        probability = softmax(self.log_likelihood.at_prefixes(seen).astype(float), axis=-1)
        of_truth = probability[np.arange(len(seen)), :, self.labels]
        return float(-np.log(of_truth.clip(1e-6)).mean())

    def novelty(self, misfit: float, n_actions: int) -> float:
        """The share of held-out sequences that fitted better after as many actions."""
        seen = np.minimum(n_actions, self.misfit.lengths)[:, None]
        return int((self.misfit.at_prefixes(seen) < misfit).sum()) / (len(seen) + 1)


def posterior(log_likelihood: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Bayes' rule along the last axis. A prior of zero stays zero, whatever the evidence."""
    possible = np.where(prior > 0, log_likelihood, -np.inf)
    joint = prior * np.exp(possible - possible.max(axis=-1, keepdims=True))
    return joint / joint.sum(axis=-1, keepdims=True)
