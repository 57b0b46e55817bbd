"""Follows one person, an action at a time."""

import hashlib
import json
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from heapq import nlargest
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import safetensors.numpy

from intentinf.bayes.filter.refinement import share_of
from intentinf.bayes.probability import Prior, resolve_prior
from intentinf.errors import InputError
from intentinf.recognition.config import TrackerConfig
from intentinf.recognition.decisions import Threshold, sureness
from intentinf.recognition.observing import Action, LiveStep, Time
from intentinf.recognition.reasons import Reasons
from intentinf.recognition.sources import Observation

if TYPE_CHECKING:
    from intentinf.recognition.model import Model

_LISTED = 5
_STATE_MARK, _STATE_VERSION, _CHECKSUM_BYTES = b"intentinf state ", 1, 8


@dataclass(frozen=True)
class Belief:
    n_actions: int
    unknown_action: bool  # whether the latest is one that training never saw, and so said nothing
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


@dataclass
class _Progress:
    n_actions: int = 0
    time: float = np.nan
    has_cues: bool = False
    unknown_action: bool = False
    decision: str | None = None


class Tracker:
    _prior: np.ndarray

    def __init__(self, model: "Model", prior: Prior, alpha: float, config: TrackerConfig) -> None:
        self._model, self._alpha, self.config = model, alpha, config
        self.reset()
        self.prior = prior

    def reset(self) -> None:
        """Forget all actions. The prior stays."""
        self._hypotheses, self._progress = self._model.hypotheses.start, _Progress()
        self._reasons = Reasons(np.zeros((1, 0, len(self._model.intentions)), np.float32))
        self._window: deque[np.ndarray] = deque(maxlen=self.config.share_window)

    @property
    def prior(self) -> Any:
        """By intention. A new one applies to the actions so far too, and to the decision."""
        return dict(zip(self._model.intentions, self._prior.tolist(), strict=True))

    @prior.setter
    def prior(self, prior: Prior) -> None:
        weights = resolve_prior(prior, self._model.intentions, self._model.calibration.prior)
        if hasattr(self, "_prior") and np.array_equal(weights, self._prior):
            return
        self._prior, self._thresholds = weights, dict[bool, Threshold]()
        self._progress.decision = None
        if self._progress.n_actions:
            probability = self._model.hypotheses.probability(self._hypotheses, weights).sum(axis=0)
            _decide([self], probability[None], weights)

    @property
    def threshold(self) -> Threshold:
        """A stream that comes without times and features has one of its own."""
        has_cues = self._progress.has_cues or not self._progress.n_actions
        if has_cues not in self._thresholds:
            self._thresholds[has_cues] = self._model.calibration.threshold(
                self.config.error_rate, self._prior, has_cues=has_cues
            )
        return self._thresholds[has_cues]

    @property
    def decision(self) -> str | None:
        return self._progress.decision

    def update(
        self, action: Action, *, time: Time = None, features: Mapping[str, Any] | None = None
    ) -> Belief:
        """Take the next action, or a probability for each action that it may have been.

        One that training never saw favours no intention. The time and any feature may be left out.
        """
        update_all([self], [self._model.observer.check(action, time, features)])
        return self.belief

    @property
    def belief(self) -> Belief:
        """The belief after the latest action; before any, the prior."""
        model, hypotheses, progress = self._model, self._hypotheses, self._progress
        names, fields = model.intentions, model.hypotheses.fields
        joint = model.hypotheses.probability(hypotheses, self._prior)
        probability = joint.sum(axis=0)
        pair = np.argsort(-probability, kind="stable")[:2].tolist()
        expected = joint.ravel() @ np.exp(hypotheses[fields.state.log_next]).reshape(joint.size, -1)
        likeliest = np.argsort(-expected, kind="stable")[:_LISTED].tolist()
        pooled = [hypotheses[name][0] for name in fields.pooled]
        reasons = self._reasons.log_odds(pair, pooled, model.sources.kinds.classifies)
        novelty, unfamiliar = self.novelty
        return Belief(
            n_actions=progress.n_actions,
            unknown_action=progress.unknown_action,
            probability=dict(zip(names, probability.tolist(), strict=True)),
            leader=names[pair[0]],
            runner_up=names[pair[1]],
            decision=progress.decision,
            no_decision_reason=self.threshold.reason,
            next_actions={model.actions[token]: expected[token].item() for token in likeliest},
            weighed_most=_weightiest(reasons),
            novelty=novelty,
            unfamiliar=unfamiliar,
            share=self._share() if self.config.share_window else None,
        )

    @property
    def novelty(self) -> tuple[float | None, bool | None]:
        """The belief's `novelty` and `unfamiliar`."""
        held_out, fields = self._model.calibration.held_out, self._model.hypotheses.fields.state
        if held_out is None or not self._progress.n_actions:
            return None, None
        n_steps = self._hypotheses[fields.n_steps][0]
        return held_out.novelty(-self._hypotheses[fields.fit][0].max() / n_steps, n_steps)

    def state(self) -> bytes:
        """All that it knows, with its prior and options, for `model.track(state=...)`."""
        if self._hypotheses.dtype.hasobject:
            raise InputError(
                "Your network keeps a state of its own, which cannot be saved without running "
                "code; give the class a `context`, and no `step`."
            )
        about = {
            "model": self._model.digest,
            "progress": asdict(self._progress),
            "config": asdict(self.config),
            "alpha": self._alpha,
            "causes": list(self._reasons.causes),
        }
        content = safetensors.numpy.save(
            {
                "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
                "prior": self._prior,
                "hypotheses": self._hypotheses.view(np.uint8),
                "reasons": self._reasons.parts,
                "window": np.array(self._window),
            }
        )
        return _STATE_MARK + bytes([_STATE_VERSION]) + _checksum(content) + content

    @classmethod
    def restored(cls, model: "Model", state: bytes) -> Self:
        if not (
            isinstance(state, bytes | bytearray | memoryview)
            and bytes(state).startswith(_STATE_MARK)
        ):
            raise InputError("This is no tracker's state; give the bytes of tracker.state().")
        body = bytes(state).removeprefix(_STATE_MARK)
        version, checksum, content = (
            body[:1],
            body[1 : 1 + _CHECKSUM_BYTES],
            body[1 + _CHECKSUM_BYTES :],
        )
        if version > bytes([_STATE_VERSION]):
            raise InputError("This state was saved by a later intentinf; upgrade to restore it.")
        if checksum != _checksum(content):
            raise InputError("This state is damaged: it fails its checksum.")
        arrays = safetensors.numpy.load(content)
        about = json.loads(arrays["about"].tobytes())
        if about["model"] != model.digest:
            raise InputError("This state is another model's; restore it there, or start anew.")
        tracker = cls(model, arrays["prior"], about["alpha"], TrackerConfig(**about["config"]))
        tracker._prior, tracker._progress = arrays["prior"], _Progress(**about["progress"])
        tracker._hypotheses = arrays["hypotheses"].view(model.hypotheses.dtype)
        tracker._reasons = Reasons(arrays["reasons"].copy(), about["causes"])
        tracker._window.extend(arrays["window"])
        return tracker

    def _share(self) -> dict[str, dict[str, float]]:
        names = self._model.intentions
        share = share_of(np.reshape(self._window, (-1, len(names))), self._alpha)._asdict()
        return {
            name: {statistic: float(values[index]) for statistic, values in share.items()}
            for index, name in enumerate(names)
        }


def update_all(trackers: Sequence[Tracker], given: Sequence[LiveStep]) -> np.ndarray:
    """Gives their probabilities. They are different trackers of one model and one config."""
    gaps = [live.time - own._progress.time for own, live in zip(trackers, given, strict=True)]
    observation = trackers[0]._model.observer.observe(given, gaps)
    probability = advance_all(trackers, observation)
    for tracker, live in zip(trackers, given, strict=True):
        tracker._progress.time = live.time
        tracker._progress.has_cues |= live.time == live.time  # It is not NaN.
    _decide(trackers, probability, np.array([each._prior for each in trackers]))
    return probability


def advance_all(trackers: Sequence[Tracker], observation: Observation) -> np.ndarray:
    """`update_all` for steps that are encoded already. It decides nothing."""
    model, priors = trackers[0]._model, np.array([each._prior for each in trackers])
    hypotheses, rate = [each._hypotheses for each in trackers], trackers[0].config.switch_rate
    advanced, probability = model.hypotheses.advance(hypotheses, priors, observation, rate)
    tokens, cue_of_source = observation.action.numpy(), model.sources.kinds.cue.tolist()
    steps = (
        tokens.tolist(),
        model.sources.is_known.numpy()[tokens].tolist(),
        observation.levels.tolist(),
    )
    for tracker, own, token, is_known, levels in zip(trackers, advanced, *steps, strict=True):
        action, progress = model.actions[token], tracker._progress
        phrases = [*model.sources.cues.phrases(levels, action), action]
        tracker._reasons.add([phrases[cue] for cue in cue_of_source] if is_known else [], own)
        tracker._hypotheses = own.hypotheses
        tracker._window.append(own.log_p.copy())
        progress.n_actions += 1
        progress.unknown_action = not is_known
        progress.has_cues |= any(levels)
    return probability


def _decide(trackers: Sequence[Tracker], probability: np.ndarray, priors: np.ndarray) -> None:
    sure = sureness(probability, priors)
    surest = sure.max(axis=1).tolist(), sure.argmax(axis=1).tolist()
    for tracker, how_sure, intention in zip(trackers, *surest, strict=True):
        if how_sure >= (tracker.threshold.probability or np.inf):
            tracker._progress.decision = tracker._model.intentions[intention]


def _weightiest(reasons: dict[str, float]) -> dict[str, float]:
    top = nlargest(_LISTED, reasons, key=reasons.__getitem__)
    return {phrase: reasons[phrase] for phrase in top if reasons[phrase] > 0}


def _checksum(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=_CHECKSUM_BYTES).digest()
