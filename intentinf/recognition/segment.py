"""A stream since one moment, on the hypothesis that the intention has not changed since."""

import numpy as np
import torch

from intentinf.bayes.probability import posterior
from intentinf.recognition.calibration import against
from intentinf.recognition.parts import Parts
from intentinf.recognition.reading import NETWORK, pool, predicted


class Segment:
    """Keeps running sums only, so no action costs more than the one before it."""

    def __init__(self, parts: Parts, prior: np.ndarray, weight: float) -> None:
        self._parts, self._prior = parts, prior
        n_actions, n_intentions = len(parts.vocabulary), len(parts.intentions)
        self.weight = weight  # the probability of the hypothesis
        self.probability = prior
        self.log_next, self._state = parts.ensemble.start
        self.n_actions = 0
        self.network_evidence = np.zeros(n_intentions)  # of the latest action
        self._previous, self._n_known = n_actions, 0
        self._repeats = np.zeros(n_actions, dtype=np.int64)
        self._by_action = np.zeros((n_actions, n_intentions))
        self._sums, self._against, self._log_likelihood, self._fit = np.zeros((4, n_intentions))

    @property
    def misfit(self) -> float:
        return -self._fit.max() / self.n_actions

    def observe(self, token: int) -> None:
        self.n_actions += 1
        if not self._parts.counts.is_known[token]:
            self._fit += np.log(predicted(None))
            self.network_evidence = np.zeros_like(self._fit)
            return
        counted = self._parts.counts.evidence(np.array([self._previous]), np.array([token]))
        evidence = pool(self.log_next[None, :, token], counted)
        foreseen = predicted(evidence[0])
        self.weight *= float(np.dot(self.probability, foreseen))
        self._fit += np.log(foreseen)
        self.network_evidence = evidence[0, NETWORK]
        self._calibrate(token, evidence)
        self._previous = token
        self.log_next, self._state = self._parts.ensemble.step(self._state, token)

    def log_odds_by_action(self, leader: int, runner_up: int) -> np.ndarray:
        """Each action's part in the leader's log odds against the runner-up, the prior aside."""
        parts = self._by_action[:, leader] - self._by_action[:, runner_up]
        margin = self._sums[leader] - self._sums[runner_up]
        odds = self._log_likelihood[leader] - self._log_likelihood[runner_up]
        return parts * (odds / margin if margin else 0)

    def _calibrate(self, token: int, evidence: np.ndarray) -> None:
        self._n_known += 1
        action, repeats, seen = torch.from_numpy(
            np.array([[token], [self._repeats[token]], [self._n_known]])
        )
        calibration = self._parts.calibration
        weighed = calibration.weigh(torch.from_numpy(evidence), action, repeats).numpy()[0]
        self._repeats[token] += 1
        self._by_action[token] += weighed
        self._sums += weighed
        self._against += against(torch.from_numpy(evidence)).numpy()[0]
        sums, contradictions = map(torch.from_numpy, (self._sums, self._against))
        self._log_likelihood = calibration.conclude(sums, contradictions, seen).numpy()[0]
        self.probability = posterior(self._log_likelihood, self._prior)
