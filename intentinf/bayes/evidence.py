"""What the networks said about each step, which is all that the Bayesian stage needs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from intentinf.data.ragged import Ragged

SEQUENCE_COLUMNS = ("sequence_id", "user", "split", "true_intention")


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

    def probability(self, prior: np.ndarray) -> Ragged:
        """After each step, the chance that the whole sequence has each intention."""
        log_likelihood = self.log_p.cumsum() if self.calibrated is None else self.calibrated
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.log_p.like(softmax(log_likelihood.values + np.log(prior), axis=1))
