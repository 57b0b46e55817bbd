"""What a live caller gives for one step, checked and encoded as a log's row would be."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, timedelta
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from torch import Tensor

from intentinf.data.candidates import NO_DISTRIBUTION, Candidates, are_distributions
from intentinf.data.formats.frames import cell_text
from intentinf.data.labels import NO_NUMBER, action_key, caseless, listed, matching
from intentinf.data.schema import DURATION
from intentinf.data.sequences import FEATURE, GAP, UNSEEN, Vocabulary, ticks_per_second
from intentinf.errors import InputError
from intentinf.recognition.cues import Cues
from intentinf.recognition.hypotheses import Seen
from intentinf.recognition.lowering import Lowered

Action: TypeAlias = str | int | Mapping[str, float]
Time: TypeAlias = float | str | date | timedelta | np.datetime64 | None


def seconds(time: Any) -> float:
    """NaN for none."""
    try:
        if isinstance(time, date | np.datetime64) or _is_iso(time):
            return np.nan if pd.isna(time) else pd.to_datetime(time, format="ISO8601").timestamp()
        if not isinstance(time, bool) and not np.isinf(number := _number(time)):
            return number / ticks_per_second(number)
    except (OverflowError, TypeError, ValueError):
        pass
    raise InputError(f"time is {time!r}; give seconds, a datetime or ISO 8601 text.")


def _is_iso(time: Any) -> bool:
    return isinstance(time, str) and bool(re.match(r"\s*\d{4}-\d\d-", time))


def _number(value: Any) -> float:
    if value is None or pd.isna(value) is True:
        return np.nan
    if isinstance(value, timedelta | np.timedelta64):
        return pd.Timedelta(value).total_seconds()
    return np.nan if isinstance(value, str) and re.match(NO_NUMBER, value.strip()) else float(value)


class LiveStep(NamedTuple):
    """One step, checked."""

    token: int
    candidates: Candidates | None
    time: float
    cells: dict[str, float | str]  # by column of `Sequences.steps`
    action: Action = ""  # as it was given


class Run(NamedTuple):
    """The frames so far of one action, for a model that merges repeats."""

    key: str  # which tells apart even the actions that share a token
    token: int
    time: float
    cells: dict[str, float | str]
    frames: int
    chances: list[float] | None  # their sums by action, unless all frames were certain


class Observer:
    def __init__(self, vocabulary: Vocabulary, cues: Cues, features: Collection[str]) -> None:
        """`features` are all that the model was given, be they of use or not."""
        self.vocabulary, self.cues = vocabulary, cues
        own = [column.removeprefix(FEATURE) for column in cues.columns if column != GAP]
        self._features = dict.fromkeys([*features, *own])
        self._as_spelt = {name: token for token, name in enumerate(vocabulary.names)}
        self._levels = Lowered(self._levels_of)

    def check(self, action: Action, time: Time, features: Mapping[str, Any] | None) -> LiveStep:
        if features is not None and not isinstance(features, Mapping | pd.Series):
            raise InputError(f"features must give values by name, not be {features!r}.")
        now = seconds(time) if time is not None and GAP in self.cues.columns else np.nan
        cells = {} if features is None else dict(self._cells(features))
        return LiveStep(*self._action(action), now, cells, action)

    def observe(self, given: Sequence[LiveStep], gaps: Sequence[float]) -> Seen:
        levels = np.zeros((len(given), 0), dtype=np.int64)
        if self.cues.each:
            rows = [
                live.cells | {GAP: round(gap, 5) if gap >= 0 else np.nan}
                for live, gap in zip(given, gaps, strict=True)
            ]
            (levels,) = self._levels(self.cues.rows(rows))
        tokens, candidates = np.array([live.token for live in given]), None
        if any(live.candidates for live in given):
            each = (own.candidates or Candidates.certain(np.array([own.token])) for own in given)
            candidates = Candidates.join(list(each))
        return Seen(tokens, levels, candidates)

    def key(self, frame: LiveStep) -> str:
        """Of its action, or of its likeliest."""
        name: Any = frame.action
        if isinstance(name, Mapping | pd.Series):
            name = min(name.items(), key=lambda pair: (-pair[1], caseless(str(pair[0]))))[0]
        return action_key(str(name), case_sensitive=self.vocabulary.case_sensitive)

    def extended(self, run: Run | None, frame: LiveStep) -> tuple[Run, LiveStep]:
        """The run with one more frame, or a new one, and the one step that it makes."""
        run = run or Run(self.key(frame), frame.token, frame.time, frame.cells, 0, None)
        frames, sums, candidates = run.frames + 1, run.chances, None
        if frame.candidates or sums:
            n_actions = len(self.vocabulary)
            own = frame.candidates or Candidates.certain(np.array([frame.token]))
            before = sums or run.frames * (np.arange(n_actions) == run.token)
            sums = (before + own.totals(n_actions)).tolist()
            mean = Candidates.of(sparse.csr_array(np.array([sums]) / frames))
            candidates = mean.against(self.vocabulary.base_rates)
        cells = run.cells | {FEATURE + DURATION: frames}
        return run._replace(frames=frames, chances=sums), LiveStep(
            run.token, candidates, run.time, cells
        )

    def _levels_of(self, cells: Tensor) -> list[Tensor]:
        return [self.cues.levels(cells)]

    def _action(self, action: Action) -> tuple[int, Candidates | None]:
        if isinstance(action, str) or not isinstance(action, Mapping | pd.Series):
            return self._token(action), None
        merged: dict[str, float] = {}
        for name, chance in action.items():
            self._token(name)
            key = action_key(str(name), case_sensitive=self.vocabulary.case_sensitive)
            is_chance = isinstance(chance, Real) and 0 <= chance < 2  # type: ignore[operator]
            merged[key] = merged.get(key, 0) + (float(chance) if is_chance else np.nan)
        given = sorted(merged.items(), key=lambda pair: caseless(pair[0]))
        chances = sparse.csr_array(np.array([[*(chance for _, chance in given), 0]], np.float32))
        if not are_distributions(chances)[0]:
            raise InputError(f"The probabilities of an uncertain action {NO_DISTRIBUTION}.")
        tokens = np.array([*(self._token(name) for name, _ in given), UNSEEN])
        candidates = self.vocabulary.weigh(Candidates.of(chances), tokens)
        return candidates.actions[0, 0].item(), None if candidates.are_certain else candidates

    def _token(self, action: object) -> int:
        if type(action) is str and action in self._as_spelt:
            return self._as_spelt[action]
        is_label = isinstance(action, str | int | np.integer) and not isinstance(action, bool)
        if not (is_label and str(action).strip()):
            raise InputError(f"An action must be text that is not empty, not {action!r}.")
        return self.vocabulary.token(str(action))

    def _cells(self, features: Mapping[str, Any]) -> Iterator[tuple[str, float | str]]:
        for name, value in features.items():
            if name in self._features:
                yield FEATURE + name, self._cell(FEATURE + name, value)
            elif not (names := matching(self._features, str(name))):
                known = listed(self._features) or "none; name them in feature_columns to train"
                raise InputError(f"The model has no feature {name!r}. It has {known}.")
            elif value is not None:
                if np.array(value, dtype=object).shape != (len(names),):
                    raise InputError(f"The feature {name!r} takes {len(names)} numbers.")
                yield from self._cells(dict(zip(names, value, strict=True)))

    def _cell(self, column: str, value: Any) -> float | str:
        if column not in self.cues.columns:
            return np.nan
        if self.cues.columns[column]:
            return caseless(cell_text(value))
        try:
            return _number(value)
        except (OverflowError, TypeError, ValueError):
            name = column.removeprefix(FEATURE)
            raise InputError(f"The feature {name!r} must be a number, not {value!r}.") from None
