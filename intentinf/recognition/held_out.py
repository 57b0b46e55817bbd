"""How the model did on sequences that it had not seen: the yardstick for new ones."""

from dataclasses import dataclass

import numpy as np

from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.bayes.probability import posterior, surprise
from intentinf.data.prefixes import prefix_lengths
from intentinf.data.ragged import Ragged

_ONE_IN = 20  # familiar sequences is taken for unfamiliar


@dataclass(frozen=True, eq=False)
class HeldOut:
    log_likelihood: Ragged  # steps × intentions, calibrated
    misfit: Ragged
    labels: np.ndarray
    people: np.ndarray  # a number for each sequence; those of one person share it

    def probability(self, prior: np.ndarray) -> Ragged:
        return self.log_likelihood.like(posterior(self.log_likelihood.values, prior))

    def log_loss(self, prior: np.ndarray) -> float:
        """Over ten fractions of each sequence."""
        seen = prefix_lengths(self.misfit.lengths, TEN_FRACTIONS)
        return float(surprise(self.probability(prior).at_prefixes(seen), self.labels).mean())

    def novelty(self, misfit: float, n_actions: int) -> tuple[float, bool | None]:
        """The share of held-out sequences that fitted better after as many actions.

        Also whether that makes the behaviour unfamiliar, if there are enough of them to say.
        """
        seen = np.minimum(n_actions, self.misfit.lengths)[:, None]
        better, ranks = int((self.misfit.at_prefixes(seen) < misfit).sum()), len(seen) + 1
        return better / ranks, _ONE_IN * (ranks - better) <= ranks if ranks >= _ONE_IN else None
