"""Many people at once: a tracker for each, advanced in one pass."""

import copy
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from intentinf.bayes.probability import Prior, resolve_prior
from intentinf.errors import InputError
from intentinf.recognition.observing import Action, Time
from intentinf.recognition.tracker import Tracker, update_all

if TYPE_CHECKING:
    from intentinf.recognition.model import Model

_MOST_CELLS = 500_000  # sessions × intentions × actions in one pass
_MOST_SESSIONS = 256  # more no longer fit the processor's cache


@dataclass(frozen=True, eq=False)
class Beliefs:
    """A row for each action of one call. `sessions[name].belief` has all else about a session."""

    probability: np.ndarray  # actions × intentions
    leader: list[str]
    decision: list[str | None]
    unknown_action: np.ndarray


class Sessions(Mapping[Hashable, Tracker]):
    """The open sessions' trackers, by name."""

    def __init__(self, model: "Model", blank: Tracker) -> None:
        self.model, self._blank, self._open = model, blank, dict[Hashable, Tracker]()
        cells = len(model.intentions) * len(model.actions)
        self._per_pass = int(np.clip(_MOST_CELLS // cells, 1, _MOST_SESSIONS))

    def __getitem__(self, name: Hashable) -> Tracker:
        return self._open[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._open)

    def __len__(self) -> int:
        return len(self._open)

    def open(self, name: Hashable, prior: Prior = None, state: bytes | None = None) -> Tracker:
        """For a prior of its own, or to take up a state; `update` opens other sessions itself."""
        if name in self._open:
            raise InputError(f"The session {name!r} is open already.")
        if state is None:
            tracker = copy.copy(self._blank)
            tracker.reset()
        elif (tracker := self.model.track(state=state)).config != self._blank.config:
            raise InputError(
                f"The session {name!r} was saved with other options: {tracker.config}."
            )
        if prior is not None:
            tracker.prior = prior
        self._open[name] = tracker
        return tracker

    def close(self, name: Hashable) -> Tracker:
        if name not in self._open:
            raise InputError(f"The session {name!r} is not open.")
        return self._open.pop(name)

    def update(
        self,
        names: Iterable[Hashable],
        actions: Iterable[Action],
        *,
        time: Iterable[Time] | None = None,
        features: Iterable[Mapping[str, Any] | None] | pd.DataFrame | None = None,
        prior: Iterable[Prior] | None = None,
    ) -> Beliefs:
        """Each argument has an entry for each action; a session may come several times, in order.

        If any entry is refused, no session changes.
        """
        if isinstance(features, Mapping | pd.DataFrame):
            features = pd.DataFrame(features).to_dict("records")
        names = _entries(names, "names")
        given = {"actions": actions, "time": time, "features": features, "prior": prior}
        *steps, priors = (_entries(each, key, len(names)) for key, each in given.items())
        checked, model = list(map(self.model.observer.check, *steps)), self.model
        for own in priors:
            if own is not None:
                resolve_prior(own, model.intentions)

        seen, rounds = Counter[Hashable](), defaultdict(list)
        for row, name in enumerate(names):
            rounds[seen[name]].append(row)
            seen[name] += 1
        probability = np.empty((len(names), len(model.intentions)))
        decisions = np.full(len(names), None)
        for whole in rounds.values():
            for start in range(0, len(whole), self._per_pass):
                rows = whole[start : start + self._per_pass]
                trackers = [self._tracker(names[row], priors[row]) for row in rows]
                probability[rows] = update_all(trackers, [checked[row] for row in rows])
                decisions[rows] = [tracker.decision for tracker in trackers]
        return Beliefs(
            probability,
            [model.intentions[leader] for leader in probability.argmax(axis=1).tolist()],
            decisions.tolist(),
            ~model.sources.is_known.numpy()[[live.token for live in checked]],
        )

    def _tracker(self, name: Hashable, prior: Prior) -> Tracker:
        tracker = self._open.get(name) or self.open(name)
        if prior is not None:
            tracker.prior = prior
        return tracker


def _entries(given: Any, key: str, count: int | None = None) -> list[Any]:
    if given is None and count is not None:
        return [None] * count
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"{key} must be a list, with an entry for each action.")
    if len(entries := list(given)) != count and count is not None:
        raise InputError(f"There are {count} names, but {key} has {len(entries)} entries.")
    return entries
