"""Follows one person, an action at a time."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from intentinf.bayes.filter import share_of
from intentinf.errors import InputError
from intentinf.recognition.config import TrackerConfig
from intentinf.recognition.decisions import Threshold, sureness
from intentinf.recognition.parts import Parts
from intentinf.recognition.segment import Segment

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


class Tracker:
    def __init__(
        self,
        parts: Parts,
        prior: np.ndarray,
        alpha: float,
        threshold: Threshold,
        config: TrackerConfig,
    ) -> None:
        self._parts, self._prior, self._alpha = parts, prior, alpha
        self.threshold, self.config = threshold, config
        self.reset()

    def reset(self) -> None:
        """Forget all actions."""
        self._segments = [Segment(self._parts, self._prior, weight=1)]
        self._window: deque[np.ndarray] = deque(maxlen=self.config.share_window)
        self._n_actions = 0
        self._decision: str | None = None

    def update(self, action: str | int) -> Belief:
        """Take the next action. One that training never saw favours no intention."""
        is_label = isinstance(action, str | int | np.integer) and not isinstance(action, bool)
        if not (is_label and str(action).strip()):
            raise InputError(f"An action must be text that is not empty, not {action!r}.")
        token = self._parts.vocabulary.token(str(action))
        if self.config.switch_rate and self._n_actions and self._parts.counts.is_known[token]:
            self._allow_switch()
        for segment in self._segments:
            segment.observe(token)
        self._n_actions += 1

        self._segments.sort(key=lambda segment: -segment.weight)
        del self._segments[_HYPOTHESES:]
        total = sum(segment.weight for segment in self._segments)
        for segment in self._segments:
            segment.weight /= total
        self._window.append(self._segments[0].network_evidence)
        return self.belief

    @property
    def belief(self) -> Belief:
        """The belief after the latest action; before any, the prior."""
        names, likeliest = self._parts.intentions, self._segments[0]
        joint = [segment.weight * segment.probability for segment in self._segments]
        probability = np.sum(joint, axis=0)
        leader, runner_up = np.argsort(-probability, kind="stable")[:2]
        if sureness(probability, self._prior)[leader] >= (self.threshold.probability or np.inf):
            self._decision = names[leader]
        next_actions = np.sum(
            [p @ np.exp(each.log_next) for p, each in zip(joint, self._segments, strict=True)],
            axis=0,
        )
        held_out, novelty, unfamiliar = self._parts.held_out, None, None
        if held_out is not None and self._n_actions:
            novelty, unfamiliar = held_out.novelty(likeliest.misfit, likeliest.n_actions)
        return Belief(
            n_actions=self._n_actions,
            probability=dict(zip(names, probability.tolist(), strict=True)),
            leader=names[leader],
            runner_up=names[runner_up],
            decision=self._decision,
            no_decision_reason=self.threshold.reason,
            next_actions=self._top_actions(next_actions),
            weighed_most=self._top_actions(likeliest.log_odds_by_action(leader, runner_up)),
            novelty=novelty,
            unfamiliar=unfamiliar,
            share=self._share() if self.config.share_window else None,
        )

    def _allow_switch(self) -> None:
        for segment in self._segments:
            segment.weight *= 1 - self.config.switch_rate
        self._segments.append(Segment(self._parts, self._prior, self.config.switch_rate))

    def _top_actions(self, values: np.ndarray) -> dict[str, float]:
        top = np.argsort(-values, kind="stable")[:_LISTED]
        names = self._parts.vocabulary.names
        return {names[token]: float(values[token]) for token in top if values[token] > 0}

    def _share(self) -> dict[str, dict[str, float]]:
        names = self._parts.intentions
        share = share_of(np.reshape(self._window, (-1, len(names))), self._alpha)._asdict()
        return {
            name: {statistic: float(values[index]) for statistic, values in share.items()}
            for index, name in enumerate(names)
        }
