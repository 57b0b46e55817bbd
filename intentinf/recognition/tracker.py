"""Follows one person, an action at a time."""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from intentinf.bayes.filter.refinement import share_of
from intentinf.bayes.probability import posterior
from intentinf.data.sequences import Vocabulary
from intentinf.errors import InputError
from intentinf.recognition.calibration import Calibration
from intentinf.recognition.config import TrackerConfig
from intentinf.recognition.decisions import sureness
from intentinf.recognition.sources import Observation, map_state
from intentinf.recognition.step import State, Step

_HYPOTHESES = 5  # of when the intention last changed
_LISTED = 5


@dataclass(frozen=True)
class Belief:
    n_actions: int
    probability: dict[str, float]
    leader: str
    runner_up: str
    decision: str | None  # stands until another intention reaches the threshold
    no_decision_reason: str | None  # why this tracker will never decide
    next_actions: dict[str, float]  # the likeliest, averaged over intentions
    weighed_most: dict[str, float]  # actions so far, by log odds for leader against runner-up
    novelty: float | None  # the share of held-out sequences that fitted the model better
    unfamiliar: bool | None  # whether it fits none of the intentions; None if the model cannot say
    share: dict[str, dict[str, float]] | None  # mean, q05 and q95, if there is a `share_window`


class _Hypotheses(NamedTuple):
    """A row for each moment at which the intention may last have changed, likeliest first."""

    weight: np.ndarray
    state: State
    log_likelihood: np.ndarray
    probability: np.ndarray
    by_action: np.ndarray  # actions × intentions: where `state.sums` came from


class Tracker:
    def __init__(
        self,
        step: Step,
        calibration: Calibration,
        vocabulary: Vocabulary,
        prior: np.ndarray,
        alpha: float,
        config: TrackerConfig,
    ) -> None:
        self._step, self._calibration, self._vocabulary = step, calibration, vocabulary
        self._prior, self._alpha, self.config = prior, alpha, config
        self.threshold = calibration.threshold(config.error_rate, prior)
        self.reset()

    def reset(self) -> None:
        """Forget all actions."""
        self._hypotheses = self._fresh(weight=1)
        self._window: deque[np.ndarray] = deque(maxlen=self.config.share_window)
        self._n_actions = 0
        self._decision: str | None = None

    def update(self, action: str | int) -> Belief:
        """Take the next action. One that training never saw favours no intention."""
        is_label = isinstance(action, str | int | np.integer) and not isinstance(action, bool)
        if not (is_label and str(action).strip()):
            raise InputError(f"An action must be text that is not empty, not {action!r}.")
        token, before = self._vocabulary.token(str(action)), self._hypotheses
        rate = self.config.switch_rate
        if rate and self._n_actions and self._step.sources.is_known[token]:
            before = map_state(
                _joined, before._replace(weight=before.weight * (1 - rate)), self._fresh(rate)
            )

        with torch.inference_mode():
            outcome, state = self._step(
                before.state, Observation(torch.full(before.weight.shape, token))
            )
        weight = before.weight * (before.probability * outcome.foreseen.numpy()).sum(axis=1)
        before.by_action[:, token] += outcome.weighed.numpy()
        log_likelihood = outcome.log_likelihood.numpy()
        after = _Hypotheses(
            weight, state, log_likelihood, posterior(log_likelihood, self._prior), before.by_action
        )
        likeliest = np.argsort(-weight, kind="stable")[:_HYPOTHESES]
        if len(weight) > 1:
            after = map_state(lambda rows: rows[likeliest], after)
        self._hypotheses = after._replace(weight=after.weight / after.weight.sum())
        self._window.append(outcome.log_p.numpy()[likeliest[0]])
        self._n_actions += 1

        sure = sureness(self._hypotheses.weight @ after.probability, self._prior)
        if sure.max() >= (self.threshold.probability or np.inf):
            self._decision = self._calibration.intentions[sure.argmax()]
        return self.belief

    @property
    def belief(self) -> Belief:
        """The belief after the latest action; before any, the prior."""
        names, hypotheses = self._calibration.intentions, self._hypotheses
        joint, state = hypotheses.weight[:, None] * hypotheses.probability, hypotheses.state
        probability = joint.sum(axis=0)
        leader, runner_up = np.argsort(-probability, kind="stable")[:2]
        next_actions = joint.ravel() @ np.exp(state.log_next.numpy()).reshape(joint.size, -1)
        held_out, novelty, unfamiliar = self._calibration.held_out, None, None
        if held_out is not None and self._n_actions:
            novelty, unfamiliar = held_out.novelty(
                state.misfit.numpy()[0], state.n_steps.numpy()[0]
            )
        return Belief(
            n_actions=self._n_actions,
            probability=dict(zip(names, probability.tolist(), strict=True)),
            leader=names[leader],
            runner_up=names[runner_up],
            decision=self._decision,
            no_decision_reason=self.threshold.reason,
            next_actions=self._top_actions(next_actions),
            weighed_most=self._top_actions(self._log_odds_by_action(leader, runner_up)),
            novelty=novelty,
            unfamiliar=unfamiliar,
            share=self._share() if self.config.share_window else None,
        )

    def _fresh(self, weight: float) -> _Hypotheses:
        zeros = np.zeros((1, len(self._vocabulary), len(self._prior)))
        return _Hypotheses(
            np.array([weight]), self._step.start, zeros.sum(1), self._prior[None], zeros
        )

    def _log_odds_by_action(self, leader: int, runner_up: int) -> np.ndarray:
        """Each action's part in the leader's log odds against the runner-up, the prior aside."""
        by_action, totals = self._hypotheses.by_action[0], self._hypotheses.log_likelihood[0]
        parts = by_action[:, leader] - by_action[:, runner_up]
        margin = parts.sum()
        return parts * ((totals[leader] - totals[runner_up]) / margin if margin else 0)

    def _top_actions(self, values: np.ndarray) -> dict[str, float]:
        top = np.argsort(-values, kind="stable")[:_LISTED]
        names = self._vocabulary.names
        return {names[token]: float(values[token]) for token in top if values[token] > 0}

    def _share(self) -> dict[str, dict[str, float]]:
        names = self._calibration.intentions
        share = share_of(np.reshape(self._window, (-1, len(names))), self._alpha)._asdict()
        return {
            name: {statistic: float(values[index]) for statistic, values in share.items()}
            for index, name in enumerate(names)
        }


def _joined(*parts: Any) -> Any:
    return torch.cat(parts) if isinstance(parts[0], torch.Tensor) else np.concatenate(parts)
