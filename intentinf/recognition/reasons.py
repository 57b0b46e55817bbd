"""Which actions, pauses and features a stream's log odds came from."""

from collections.abc import Iterable, Sequence

import numpy as np


class Reasons:
    """A cause is a phrase about the action or one cue, and has a row for each source on that."""

    def __init__(
        self, groups: Sequence[np.ndarray], parts: np.ndarray, causes: Iterable[Sequence] = ()
    ) -> None:
        self.groups = groups  # the sources on each cue, and then those on the action
        self.parts = parts  # hypotheses × rows × intentions
        self.causes: dict[tuple[str, int], int] = {}  # the first row, by phrase and group
        self._sources = np.zeros(0, dtype=np.int16)  # by row
        for phrase, group in causes:
            self._name(phrase, group)

    def follow(self, origins: np.ndarray) -> None:
        """To the places that the hypotheses came from. The one past the last is a new one."""
        self.parts = np.concatenate([self.parts, np.zeros_like(self.parts[:1])])[origins]

    def add(self, phrase: str, group: int, weighed: np.ndarray) -> None:
        """Hypotheses × the group's sources × intentions."""
        if (row := self.causes.get((phrase, group))) is None:
            self._name(phrase, group)
            self.parts = np.concatenate([self.parts, weighed], axis=1, dtype=self.parts.dtype)
        else:
            self.parts[:, row : row + weighed.shape[1]] += weighed

    def log_odds(
        self, pair: Sequence[int], pooled: Sequence[np.ndarray], classifies: np.ndarray
    ) -> dict[str, float]:
        """Under the likeliest hypothesis, parts that add up to one intention's log odds against
        another, the prior aside."""
        (first, second), (total, scale, tailed) = pair, pooled
        parts = (self.parts[0, :, first] - self.parts[0, :, second]) * scale.take(self._sources)
        kinds = classifies.take(self._sources)
        likelihoods, classified = np.bincount(kinds, parts, minlength=2).tolist()
        by_tail = _ratio(tailed[first] - tailed[second], likelihoods)
        by_rest = _ratio(total[first] - total[second], by_tail * likelihoods + classified)
        parts *= np.where(kinds, by_rest, by_tail * by_rest)
        found: dict[str, float] = {}
        sums = np.add.reduceat(parts, list(self.causes.values())).tolist() if self.causes else []
        for (phrase, _), part in zip(self.causes, sums, strict=True):
            found[phrase] = found.get(phrase, 0) + part
        return found

    def _name(self, phrase: str, group: int) -> None:
        self.causes[phrase, group] = len(self._sources)
        self._sources = np.concatenate([self._sources, self.groups[group]], dtype=np.int16)


def _ratio(whole: float, margin: float) -> float:
    return whole / margin if abs(margin) > 1e-9 else 0.0
