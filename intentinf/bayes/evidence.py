"""What the networks said about each step, which is all that the Bayesian stage needs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from intentinf.bayes.probability import posterior
from intentinf.data.ragged import Ragged

SEQUENCE_COLUMNS = ("sequence_id", "user", "split", "true_intention")
# Finite, so that when zeros refute every intention, those refuted least often remain.
LOG_OF_ZERO = -1e6


@dataclass(frozen=True, eq=False)
class Evidence:
    """`log_p[s][k, i]`: the log probability that network i gave to action k of sequence s.

    `sequences` has a row for each sequence: `SEQUENCE_COLUMNS`, then the user's own columns.
    Every cell is text, and an unknown user or intention is the empty string.
    """

    log_p: Ragged
    intentions: tuple[str, ...]
    sequences: pd.DataFrame
    # [s][k, i]: the calibrated log likelihood of the first k + 1 actions, before the prior.
    calibrated: Ragged | None = None
    actions: Ragged | None = None  # indices into action_names
    action_names: tuple[str, ...] = ()
    simulated: bool = False
    virtual_users: bool = False
    prior: np.ndarray | None = None  # as learnt in training: one for all, or a row per sequence
    trained_on: np.ndarray | None = None  # which sequences the model learnt from; never scored

    def probability(self, prior: np.ndarray) -> Ragged:
        """After each step, the chance that the whole sequence has each intention."""
        log_likelihood = self.calibrated
        if log_likelihood is None:
            steps = np.where(np.isneginf(self.log_p.values), LOG_OF_ZERO, self.log_p.values)
            log_likelihood = self.log_p.like(steps.astype(np.float64, copy=False)).cumsum()
        prior = prior[self.log_p.owners] if prior.ndim == 2 else prior
        return self.log_p.like(posterior(log_likelihood.values, prior))
