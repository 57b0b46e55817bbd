"""Follows one person, an action at a time."""

import copy
import hashlib
import json
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import safetensors.numpy

from intentinf.bayes.config import LEARNED
from intentinf.bayes.filter.refinement import share_of
from intentinf.bayes.probability import Prior, resolve_prior
from intentinf.errors import InputError
from intentinf.recognition.config import TrackerConfig
from intentinf.recognition.decisions import Threshold, sureness
from intentinf.recognition.hypotheses import Seen
from intentinf.recognition.observing import Action, LiveStep, Run, Time
from intentinf.recognition.reasons import Reasons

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
    def __init__(self, model: "Model", prior: Prior, alpha: float, config: TrackerConfig) -> None:
        self._model, self._alpha, self.config = model, alpha, config
        self._prior = resolve_prior(prior, model.intentions, model.calibration.prior)
        self._thresholds: dict[bool, Threshold] = {}
        self.reset()

    def reset(self) -> None:
        """Forget all actions. The prior stays."""
        self._hypotheses, self._progress = self._model.hypotheses.start, _Progress()
        self._joint = self._prior[None]  # hypotheses × intentions
        nothing = np.zeros((1, 0, len(self._prior)), np.float32)
        self._reasons = Reasons(self._model.sources.groups, nothing)
        self._window: deque[np.ndarray] = deque(maxlen=self.config.share_window)
        self._run: tuple[Run, Tracker] | None = None  # with this tracker as it was before that run

    @property
    def prior(self) -> Any:
        """By intention. A new one applies to the actions so far too, and to the decision."""
        return dict(zip(self._model.intentions, self._prior.tolist(), strict=True))

    @prior.setter
    def prior(self, prior: Prior) -> None:
        weights = resolve_prior(prior, self._model.intentions, self._model.calibration.prior)
        if np.array_equal(weights, self._prior):
            return
        self._prior, self._thresholds = weights, {}
        self._joint = self._model.hypotheses.joint(self._hypotheses, weights)
        self._progress.decision = None
        if self._progress.n_actions:
            _decide([self], self._joint.sum(axis=0)[None], weights)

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
        probability = np.add.reduce(self._joint).tolist()
        pair = sorted(range(len(names)), key=probability.__getitem__, reverse=True)[:2]
        log_next = model.hypotheses.log_next(hypotheses)
        expected = self._joint.ravel() @ np.exp(log_next).reshape(self._joint.size, -1)
        likeliest = (-expected).argsort(kind="stable")[:_LISTED].tolist()
        pooled = [hypotheses[name][0] for name in fields.pooled]
        reasons = self._reasons.log_odds(pair, pooled, model.sources.kinds.classifies)
        novelty, unfamiliar = self.novelty
        return Belief(
            n_actions=progress.n_actions,
            unknown_action=progress.unknown_action,
            probability=dict(zip(names, probability, strict=True)),
            leader=names[pair[0]],
            runner_up=names[pair[1]],
            decision=progress.decision,
            no_decision_reason=self.threshold.reason,
            next_actions={model.actions[token]: expected.item(token) for token in likeliest},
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
        n_steps, fit = self._hypotheses[fields.n_steps].item(0), self._hypotheses[fields.fit][0]
        novelty = float(held_out.novelty(-max(fit.tolist()) / n_steps, n_steps))
        return novelty, held_out.is_unfamiliar(novelty)

    def state(self) -> bytes:
        """All that it knows, with its prior and options, for `model.track(state=...)`."""
        if self._hypotheses.dtype.hasobject:
            raise InputError(
                "Your network's state cannot be saved without running code; give the class a "
                "`context`, or keep the state of its `step` in tensors that do not grow."
            )
        about: dict[str, Any] = {
            "model": self._model.digest,
            "layout": self._model.hypotheses.layout,
            "progress": asdict(self._progress),
            "config": asdict(self.config),
            "alpha": self._alpha,
            "causes": list(self._reasons.causes),
        }
        before = b""
        if self._run:
            about["run"], before = self._run[0], self._run[1].state()
        content = safetensors.numpy.save(
            {
                "before": np.frombuffer(before, np.uint8),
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
        if about.get("layout") != model.hypotheses.layout:
            raise InputError("This state is of another release of intentinf; start anew.")
        tracker = cls(model, arrays["prior"], about["alpha"], TrackerConfig(**about["config"]))
        tracker._prior, tracker._progress = arrays["prior"], _Progress(**about["progress"])
        tracker._hypotheses = arrays["hypotheses"].view(model.hypotheses.dtype)
        tracker._reasons = Reasons(model.sources.groups, arrays["reasons"].copy(), about["causes"])
        tracker._joint = model.hypotheses.joint(tracker._hypotheses, tracker._prior)
        tracker._window.extend(arrays["window"])
        if "run" in about:
            tracker._run = Run(*about["run"]), cls.restored(model, arrays["before"].tobytes())
        return tracker

    def _merged(self, frame: LiveStep) -> LiveStep:
        """A frame that repeats the action takes the last step back, to take it again as longer."""
        if self._run and self._run[0].key == self._model.observer.key(frame):
            (run, before), prior = self._run, self._prior
            vars(self).update(vars(before._copy()))
            if not np.array_equal(prior, self._prior):
                self.prior = prior
        else:
            run, before = None, self._copy()
        run, step = self._model.observer.extended(run, frame)
        self._run = run, before
        return step

    def _copy(self) -> Self:
        twin = copy.copy(self)
        twin._reasons, twin._progress = copy.deepcopy((self._reasons, self._progress))
        twin._window, twin._run = self._window.copy(), None
        return twin

    def _share(self) -> dict[str, dict[str, float]]:
        names = self._model.intentions
        share = share_of(np.reshape(self._window, (-1, len(names))), self._alpha)._asdict()
        return {
            name: {statistic: float(values[index]) for statistic, values in share.items()}
            for index, name in enumerate(names)
        }


def update_all(trackers: Sequence[Tracker], given: Sequence[LiveStep]) -> np.ndarray:
    """Gives their probabilities. They are different trackers of one model and one config."""
    if trackers[0]._model.schema.merge_repeats:
        given = list(map(Tracker._merged, trackers, given))
    gaps = [live.time - own._progress.time for own, live in zip(trackers, given, strict=True)]
    priors = np.array([each._prior for each in trackers])
    probability = advance_all(trackers, priors, trackers[0]._model.observer.observe(given, gaps))
    for tracker, live in zip(trackers, given, strict=True):
        tracker._progress.time = live.time
        tracker._progress.has_cues |= live.time == live.time  # It is not NaN.
    _decide(trackers, probability, priors)
    return probability


def advance_all(trackers: Sequence[Tracker], priors: np.ndarray, seen: Seen) -> np.ndarray:
    """`update_all` for steps that are encoded already. It decides nothing."""
    model, config = trackers[0]._model, trackers[0].config
    streams, cues = [each._hypotheses for each in trackers], model.sources.cues
    switching = model.switching if config.switch_rate == LEARNED else config.switch_rate
    after = model.hypotheses.advance(streams, priors, seen, switching or 0.0)
    weighed = after.weighed.astype(np.float32)
    groups = [(n, weighed.take(own, 1)) for n, own in enumerate(model.sources.groups) if len(own)]
    steps = zip(
        trackers,
        after.hypotheses,
        after.rows,
        after.origins,
        seen.tokens.tolist(),
        model.hypotheses.is_known[seen.tokens].tolist(),
        seen.levels.tolist(),
        strict=True,
    )
    for tracker, hypotheses, rows, origins, token, is_known, levels in steps:
        tracker._hypotheses, tracker._joint = (
            hypotheses,
            after.joint[rows].copy(),
        )
        if origins is not None:
            tracker._reasons.follow(origins)
        if is_known:
            phrases = [*cues.phrases(levels, action := model.actions[token]), action]
            for group, own in groups:
                tracker._reasons.add(phrases[group], group, own[rows])
        if config.share_window:
            tracker._window.append(after.log_p[rows][0].copy())
        progress = tracker._progress
        progress.n_actions += 1
        progress.unknown_action = not is_known
        progress.has_cues |= any(levels)
    return after.probability


def _decide(trackers: Sequence[Tracker], probability: np.ndarray, priors: np.ndarray) -> None:
    sure = sureness(probability, priors)
    surest = sure.max(axis=1).tolist(), sure.argmax(axis=1).tolist()
    for tracker, how_sure, intention in zip(trackers, *surest, strict=True):
        if how_sure >= (tracker.threshold.probability or np.inf):
            tracker._progress.decision = tracker._model.intentions[intention]


def _weightiest(reasons: dict[str, float]) -> dict[str, float]:
    top = sorted(reasons, key=reasons.__getitem__, reverse=True)[:_LISTED]
    return {phrase: reasons[phrase] for phrase in top if reasons[phrase] > 0}


def _checksum(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=_CHECKSUM_BYTES).digest()
