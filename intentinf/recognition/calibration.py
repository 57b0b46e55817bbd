"""All that held-out evidence teaches: how to pool it, the prior, and when to decide.

pooling.py has the formula.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from torch.nn.functional import pad

from intentinf.bayes.config import LEARNED
from intentinf.bayes.evidence import Evidence
from intentinf.bayes.posteriors import Posteriors
from intentinf.bayes.probability import Prior, resolve_prior
from intentinf.data.labels import listed
from intentinf.errors import InputError
from intentinf.recognition.config import TrackerConfig
from intentinf.recognition.decisions import (
    Decisions,
    HeldOut,
    Threshold,
    find_threshold,
    first_decisions,
    sureness,
)
from intentinf.recognition.pooling import Pooling, Tally

_THRESHOLDS_KEPT = 64


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    intentions: tuple[str, ...]
    pooling: Pooling
    held_out: HeldOut | None
    prior: np.ndarray  # learnt from the labels
    needs_actions: bool = True
    without_cues: HeldOut | None = None  # the same sequences, with no times and no features
    # The held-out log loss of the prior alone, with the actions, and as each cue is added.
    log_losses: dict[str, float] = field(default_factory=dict)
    sequence_ids: np.ndarray | None = None  # of the held-out sequences; they are never saved
    # A server asks for the same threshold in every session.
    _thresholds: dict[tuple[float, ...], Threshold] = field(default_factory=dict, init=False)

    @property
    def validation_score(self) -> float | None:
        """The log loss of the probability on the held-out sequences, if there are any."""
        return self.held_out.log_loss(self.prior) if self.held_out else None

    def validation_losses(self) -> pd.DataFrame | None:
        """What the validation score is the mean of."""
        if self.held_out is None or self.sequence_ids is None:
            return None
        columns = {"person": self.held_out.people, "log_loss": self.held_out.losses(self.prior)}
        return pd.DataFrame({"sequence_id": self.sequence_ids, **columns})

    def pool(self, evidence: Evidence) -> Evidence:
        """The evidence with a pooled source, from which its probability then comes."""
        if evidence.intentions != self.intentions:
            raise InputError(f"The calibration is for the intentions {listed(self.intentions)}.")
        if len(evidence.sources) != self.pooling.by_source.shape[1]:
            raise InputError("This evidence is calibrated already, or comes from other sources.")
        if self.needs_actions and evidence.actions is None:
            raise InputError("The calibration was fitted with `actions`; give them here too.")
        tally = Tally.of(evidence if self.needs_actions else replace(evidence, actions=None))
        # A user's new evidence may have actions that the held-out evidence lacked.
        lacking = max(0, int(tally.actions.max()) + 1 - len(self.pooling.by_action))
        pooling = self.pooling._replace(by_action=pad(self.pooling.by_action, (0, lacking)))
        log_likelihood = evidence.steps.like(pooling.log_likelihood(tally).numpy())
        return replace(evidence.pooled_to(log_likelihood), prior=self.prior)

    def threshold(
        self,
        error_rate: float = TrackerConfig.error_rate,
        prior: Prior = LEARNED,
        *,
        has_cues: bool = True,
    ) -> Threshold:
        """The probability from which at most this part of first decisions is wrong."""
        TrackerConfig(error_rate)
        weights = resolve_prior(prior, self.intentions, self.prior)
        held_out = self.held_out if has_cues else self.without_cues or self.held_out
        key = (error_rate, held_out is self.held_out, *weights)
        if (found := self._thresholds.get(key)) is None:
            if len(self._thresholds) >= _THRESHOLDS_KEPT:
                self._thresholds.clear()
            found = self._thresholds[key] = find_threshold(held_out, weights, error_rate)
        return found

    def first_decisions(
        self, evidence: Evidence, prior: np.ndarray, error_rate: float
    ) -> Decisions:
        sure = evidence.steps.like(sureness(evidence.probability(prior).values, prior))
        return first_decisions(sure, self.threshold(error_rate, prior).probability or np.inf)

    def decide(
        self, posteriors: Posteriors, error_rate: float = TrackerConfig.error_rate
    ) -> pd.DataFrame:
        """A row for each sequence that is decided: `sequence_id`, `decision` and `n_observed`."""
        evidence = posteriors.evidence
        decided, n_observed, chosen = self.first_decisions(evidence, posteriors.prior, error_rate)
        return pd.DataFrame(
            {
                "sequence_id": evidence.table["sequence_id"].to_numpy()[decided],
                "decision": np.array(self.intentions, dtype=object)[chosen],
                "n_observed": n_observed,
            }
        )
