"""Follows one person, an action at a time."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from intentinf.bayes.filter.refinement import share_of
from intentinf.bayes.probability import posterior
from intentinf.recognition.calibration import Calibration
from intentinf.recognition.config import TrackerConfig
from intentinf.recognition.cues import TIMING
from intentinf.recognition.decisions import Threshold, sureness
from intentinf.recognition.observing import Action, Observer, Time, seconds
from intentinf.recognition.pooling import Pooled
from intentinf.recognition.sources.interface import Observation, map_state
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
    weighed_most: dict[str, float]  # actions and cues, by log odds for leader against runner-up
    novelty: float | None  # the share of held-out sequences that fitted the model better
    unfamiliar: bool | None  # whether it fits none of the intentions; None if the model cannot say
    share: dict[str, dict[str, float]] | None  # mean, q05 and q95, if there is a `share_window`


class _Hypotheses(NamedTuple):
    """A row for each moment at which the intention may last have changed, likeliest first."""

    weight: np.ndarray
    state: State
    pooled: Pooled
    probability: np.ndarray
    by_cause: np.ndarray  # causes × intentions: where `state.sums` came from


class Tracker:
    def __init__(
        self,
        step: Step,
        calibration: Calibration,
        observer: Observer,
        prior: np.ndarray,
        alpha: float,
        config: TrackerConfig,
    ) -> None:
        self._step, self._calibration, self._observer = step, calibration, observer
        self._prior, self._alpha, self.config = prior, alpha, config
        self._thresholds = [
            calibration.threshold(config.error_rate, prior, has_cues=has) for has in (False, True)
        ]
        self.reset()

    @property
    def threshold(self) -> Threshold:
        """A stream that comes without times and features has one of its own."""
        return self._thresholds[self._has_cues or not self._n_actions]

    def reset(self) -> None:
        """Forget all actions."""
        self._causes: dict[tuple[str, int], int] = {}  # rows, by phrase and source
        self._hypotheses = self._fresh(weight=1)
        self._time, self._has_cues = np.nan, False
        self._window: deque[np.ndarray] = deque(maxlen=self.config.share_window)
        self._n_actions = 0
        self._decision: str | None = None

    def update(
        self, action: Action, *, time: Time = None, features: Mapping[str, Any] | None = None
    ) -> Belief:
        """Take the next action, or a probability for each action that it may have been.

        One that training never saw favours no intention. The time and any feature may be left out.
        """
        before, rate = self._hypotheses, self.config.switch_rate
        now = seconds(time) if TIMING in self._observer.cues.names else np.nan
        gap = round(now - self._time, 5)
        observation = self._observer.observe(action, gap, features)
        is_known = bool(self._step.sources.is_known[observation.action])
        self._time = now
        self._has_cues |= bool(observation.levels.any() or np.isfinite(now))
        if rate and self._n_actions and is_known:
            before = map_state(
                _joined, before._replace(weight=before.weight * (1 - rate)), self._fresh(rate)
            )

        with torch.inference_mode():
            outcome, state = self._step(before.state, observation.repeated(len(before.weight)))
        weight = before.weight * (before.probability * outcome.foreseen.numpy()).sum(axis=1)
        by_cause = before.by_cause
        if is_known:
            by_cause = self._credited(by_cause, observation, outcome.weighed.numpy())
        probability = posterior(outcome.pooled.log_likelihood.numpy(), self._prior)
        after = _Hypotheses(weight, state, outcome.pooled, probability, by_cause)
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
            next_actions=_top(self._observer.vocabulary.names, next_actions),
            weighed_most=_top(*self._log_odds_by_phrase(leader, runner_up)),
            novelty=novelty,
            unfamiliar=unfamiliar,
            share=self._share() if self.config.share_window else None,
        )

    def _fresh(self, weight: float) -> _Hypotheses:
        start, by_cause = self._step.start, np.zeros((1, len(self._causes), len(self._prior)))
        pooled = Pooled(start.against, start.sums[:, :, 0], start.against)  # all zero
        return _Hypotheses(np.array([weight]), start, pooled, self._prior[None], by_cause)

    def _credited(
        self, by_cause: np.ndarray, observation: Observation, weighed: np.ndarray
    ) -> np.ndarray:
        action = self._observer.vocabulary.names[observation.action]
        phrases = [*self._observer.cues.phrases(observation.levels[0].tolist(), action), action]
        rows = [
            self._causes.setdefault((phrases[cue], source), len(self._causes))
            for source, cue in enumerate(self._step.sources.kinds.cue)
        ]
        if n_new := len(self._causes) - by_cause.shape[1]:
            by_cause = np.concatenate([by_cause, np.zeros_like(weighed[:, :n_new])], axis=1)
        by_cause[:, rows] += weighed
        return by_cause

    def _log_odds_by_phrase(self, leader: int, runner_up: int) -> tuple[Sequence[str], np.ndarray]:
        """Parts that add up to the leader's log odds against the runner-up, the prior aside."""
        if not self._causes:
            return (), np.zeros(0)
        totals, scale, tailed = (part.numpy()[0] for part in self._hypotheses.pooled)
        phrases, sources = map(list, zip(*self._causes, strict=True))
        by_cause = self._hypotheses.by_cause[0]
        parts = (by_cause[:, leader] - by_cause[:, runner_up]) * scale[sources]
        is_tailed = ~self._step.sources.kinds.classifies[sources]
        for chosen, whole in ((is_tailed, tailed), (slice(None), totals)):
            margin = parts[chosen].sum()
            parts[chosen] *= (
                (whole[leader] - whole[runner_up]) / margin if abs(margin) > 1e-9 else 0
            )
        numbers: dict[str, int] = {}
        places = [numbers.setdefault(phrase, len(numbers)) for phrase in phrases]
        return list(numbers), np.bincount(places, parts)

    def _share(self) -> dict[str, dict[str, float]]:
        names = self._calibration.intentions
        share = share_of(np.reshape(self._window, (-1, len(names))), self._alpha)._asdict()
        return {
            name: {statistic: float(values[index]) for statistic, values in share.items()}
            for index, name in enumerate(names)
        }


def _top(names: Sequence[str], values: np.ndarray) -> dict[str, float]:
    top = np.argsort(-values, kind="stable")[:_LISTED]
    return {names[index]: float(values[index]) for index in top if values[index] > 0}


def _joined(*parts: Any) -> Any:
    return torch.cat(parts) if isinstance(parts[0], torch.Tensor) else np.concatenate(parts)
