"""Which column plays which role."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from intentinf.data.config import LogConfig
from intentinf.data.labels import caseless, clean, listed, quoted
from intentinf.data.schema import Roles, Schema, joined
from intentinf.errors import InputError

_STEPS = "step_index step_number step_no timestep event_index event_number action_index"
_MAYBE_STEPS = "order position step_id sequence_number"
_TIMES = (
    "time datetime time:timestamp ts event_time created_at start start_time start_timestamp "
    "time_ms time_s timestamp_ms timestamp_utc onset frame"
)
_MAYBE_TIMES = "t date complete_timestamp end_time"
ACTION_LISTS = "actions activities events action_sequence action_list steps"
# For each role, ranks of names. The best rank that occurs wins; two names of one rank are a tie.
KNOWN_NAMES = {
    "sequence": (
        "sequence_id",
        "sequence seq seq_id case case_id case:concept:name session session_id trace trace_id "
        "episode episode_id trial trial_id trial_number run_id recording recording_id",
        "id",
    ),
    "action": (
        "concept:name",  # XES's standard name; process logs have other uses for `Action`
        "action",
        "action_name action_type activity activity_name event event_name event_type "
        f"command operation {ACTION_LISTS}",
        "key",
    ),
    "intention": ("intention", "true_intention intent goal label task class rule", "target"),
    "user": (
        "user",
        "user_id user_name participant participant_id subject subject_id person person_id",
        "player player_id",
    ),
    "split": ("split", "data_split partition subset"),
    "order": (
        "step",
        _STEPS,
        "timestamp",
        _TIMES,
        _MAYBE_STEPS,
        _MAYBE_TIMES,
    ),
    "time": ("timestamp", _TIMES, _MAYBE_TIMES),
    "repetition": ("repetition", "repeat rep trial"),
}
_JOINABLE = ("sequence", "action", "order", "time")
_CLOCKS = ("order", "time")  # one column may be both
NO_HEADER = "name its columns, as in dataset.columns=[sequence_id,intention,action]"


def spelling(name: str) -> str:
    """What is left of a header without case, spaces, punctuation or a duplicate's number."""
    letters = re.sub(r"\.\d+$|[\W_]", "", caseless(name))
    return letters or name


def _spellings(names: str) -> set[str]:
    return set(map(spelling, names.split()))


_RANKS = {role: list(map(_spellings, ranks)) for role, ranks in KNOWN_NAMES.items()}
_KNOWN = {name for ranks in _RANKS.values() for rank in ranks for name in rank}


def is_known(name: str, *roles: str) -> bool:
    """Whether the name is recognised for one of these roles, or for any."""
    return any(spelling(name) in rank for role in roles or _RANKS for rank in _RANKS[role])


def is_step_number(name: str) -> bool:
    return spelling(name) in _spellings(f"step {_STEPS}")


def may_be_step_number(name: str) -> bool:
    return is_step_number(name) or spelling(name) in _spellings(_MAYBE_STEPS)


def is_timestamp(name: str) -> bool:
    """Numbers under such a name are moments. Under `time` they may as well be durations."""
    return "timestamp" in spelling(name) or spelling(name) in ("ts", "frame")


def is_time(name: str) -> bool:
    return is_known(name, "time") or is_timestamp(name)


def is_action_list(name: str) -> bool:
    return spelling(name) in _spellings(f"{ACTION_LISTS} sequence trace")


@dataclass(frozen=True)
class Wanted:
    """The columns that were asked for: by the config, or else by a model's schema."""

    config: LogConfig
    saved: Schema = field(default_factory=Schema)

    def named(self, role: str) -> tuple[str, ...] | None:
        """What the config says of this role: None if nothing, and () for no column."""
        value = getattr(self.config, f"{role}_column", None)
        if value is None:
            return None
        names = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
        return tuple(str(name) for name in names if name != "")

    def asks_for(self, name: str, *roles: str) -> bool:
        """Whether the column was asked for in one of these roles, or in any."""
        return any(spelling(name) in self._spellings[role] for role in roles or KNOWN_NAMES)

    @cached_property
    def features(self) -> list[str] | None:
        """The names or patterns that the config gives."""
        value = self.config.feature_columns
        if isinstance(value, str) or not isinstance(value, Iterable):
            return None if value is None else [str(value)] * (value != "")
        return list(map(str, value))

    def count_known(self, names: Iterable[str]) -> int:
        """How many of these could be the header of a column that we use."""
        return len({spelling(name) for name in names if is_known(name) or self.asks_for(name)})

    @cached_property
    def _spellings(self) -> dict[str, set[str]]:
        return {
            role: set(map(spelling, self.named(role) or self.saved.columns.get(role, ())))
            for role in KNOWN_NAMES
        }


@dataclass
class Header:
    """Gives each role its columns, and keeps the record of that."""

    source: str
    names: Sequence[str]
    wanted: Wanted
    on_request: Sequence[str] = ()  # columns that are used only if they are asked for
    declared: Roles = field(default_factory=dict)  # by the file itself
    roles: Roles = field(default_factory=dict)
    declined: Roles = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def find(self, role: str, unless: Sequence[str] = ()) -> tuple[str, ...]:
        """The columns that the config names, else the model's, else one known by name, or none."""
        named, saved = self.wanted.named(role), self.wanted.saved.columns.get(role, ())
        if named is not None:
            found = self._require_all(named, role)
            if not named:
                self.declined[role] = tuple(name for rank in self._ranked(role) for name in rank)
        elif not (found := self._still_there(saved)):
            found = self._require_all(self.declared.get(role, ()), role) or self._by_name(
                role, unless
            )
            # New logs often have no labels, users or split, and nothing is misread for that.
            if saved and (found or role in _JOINABLE):
                instead = f"{joined(found)} is" if found else "no column is"
                self.notes.append(
                    f"The model's {role} column, {joined(saved)}, is not in this log; {instead} "
                    f"used instead (dataset.{role}_column chooses another)."
                )
        if found:
            self.roles[role] = found
        return found

    def require(self, role: str) -> tuple[str, ...]:
        if found := self.find(role):
            return found
        fix = f"name it with dataset.{role}_column=NAME"
        if role == "action" and ".json" in self.source.lower():
            fix += ". If a key holds a list of the events, name it with dataset.records=KEY"
        elif not self.wanted.count_known(self.names):
            fix += f". If those are values, the file has no header; {NO_HEADER}"
        if role == "intention":
            fix += (
                ". dataset.path_pattern takes it from files' names, and dataset.labels from a table"
            )
        raise InputError(
            f"{self.source}: found no {role} column among {listed(self.names)}; {fix}."
        )

    def column(self, name: str) -> str | None:
        """The one column that is spelt so, or nearly so."""
        names = [*self.names, *self.on_request]
        if name in names:
            return name
        alike = [other for other in names if _is_among(other, {spelling(name)})]
        return alike[0] if len(alike) == 1 else None

    def _still_there(self, saved: tuple[str, ...]) -> tuple[str, ...]:
        found = [self.column(name) for name in saved]
        return tuple(filter(None, found)) if all(found) else ()

    def _require_all(self, names: tuple[str, ...], role: str) -> tuple[str, ...]:
        for name in names:
            if self.column(name) is None:
                choices = listed([*self.names, *self.on_request])
                raise InputError(
                    f"{self.source} has no column {quoted(name)}; "
                    f"set dataset.{role}_column to one of {choices}."
                )
        return self._still_there(names)

    def _by_name(self, role: str, unless: Sequence[str]) -> tuple[str, ...]:
        passed_over = set(map(spelling, [*unless, *self.wanted.saved.declined.get(role, ())]))
        for rank in self._ranked(role):
            found = [name for name in rank if spelling(name) not in passed_over]
            if len(found) > 1:
                join = ", or join them as [a,b]" if role in _JOINABLE else ""
                raise InputError(
                    f"{self.source}: the columns {listed(found)} could each be the {role}; "
                    f"choose with dataset.{role}_column=NAME{join}."
                )
            if found:
                return (*self._date_of(found[0]), found[0])
        return ()

    def _ranked(self, role: str) -> list[list[str]]:
        # A column that is part of a sequence's id may still be its user, say.
        others = KNOWN_NAMES.keys() - {"sequence", role, *(_CLOCKS if role in _CLOCKS else ())}
        free = [name for name in self.names if not self.wanted.asks_for(name, *others)]
        if role in ("intention", *_CLOCKS):
            # A feature may well be called `target` or `time`; but `timestamp` can mean one thing.
            features = set(map(spelling, self.wanted.features or self.wanted.saved.features))
            features -= _RANKS[role][0] | _spellings(_STEPS)
            free = [name for name in free if is_timestamp(name) or spelling(name) not in features]
        ranked = [[name for name in free if _is_among(name, rank)] for rank in _RANKS[role]]
        if role in _CLOCKS:
            ranked.append([name for name in free if "timestamp" in spelling(name)])
        return ranked

    def _date_of(self, name: str) -> list[str]:
        dates = [other for other in self.names if spelling(other) == "date"]
        return dates[:1] if spelling(name) in ("time", "starttime") else []


def _is_among(name: str, spellings: set[str]) -> bool:
    if spelling(name) in _KNOWN:
        return spelling(name) in spellings
    # Process-mining tools put `case:` before the attributes of a trace.
    return not spellings.isdisjoint([spelling(name), spelling(name.removeprefix("case:"))])


@dataclass(frozen=True)
class ProbabilityLayout:
    """Where a log has its probabilities."""

    prefix: str | None
    column: str | None
    actions: dict[str, str]  # by column; empty if `column` holds objects

    @property
    def columns(self) -> list[str]:
        return list(self.actions) or [str(self.column)]


def find_probabilities(header: Header) -> ProbabilityLayout | None:
    """As the config says, else as the model's log had them, if this one does too."""
    config, saved = header.wanted.config, header.wanted.saved
    is_named = (config.probability_prefix, config.probability_column) != (None, None)
    asking = config if is_named else saved
    prefix, column = asking.probability_prefix or None, asking.probability_column or None
    if not (prefix or column):
        return None
    if column and (found := header.column(column)):
        return ProbabilityLayout(None, found, {})
    start = prefix or f"{column}."  # In a JSON file, an object's keys have become columns.
    names = (name for name in header.names if name[: len(start)].casefold() == start.casefold())
    if actions := {name: clean(name[len(start) :]) for name in names if name[len(start) :]}:
        return ProbabilityLayout(prefix, column, actions)
    lacking = (
        f"no column that begins with {quoted(prefix)}" if prefix else f"no {quoted(start[:-1])}"
    )
    if is_named:
        raise InputError(f"{header.source} has {lacking}, only {listed(header.names)}.")
    header.notes.append(
        f"The model learnt from probabilities, but this log has {lacking}; its actions are taken "
        "as certain."
    )
    return None
