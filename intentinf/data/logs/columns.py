"""Which column plays which role."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from intentinf.data.config import LogConfig
from intentinf.data.labels import caseless
from intentinf.data.wording import listed, quoted
from intentinf.errors import InputError

_STEPS = "step_index step_number step_no timestep event_index event_number action_index"
_MAYBE_STEPS = "order position step_id sequence_number"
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
        "action",
        "action_name action_type activity activity_name concept:name event event_name event_type "
        f"command operation {ACTION_LISTS}",
        "key",
    ),
    "intention": ("intention", "true_intention intent goal label task class rule", "target"),
    "user": (
        "user",
        "user_id user_name participant participant_id subject subject_id person person_id",
    ),
    "split": ("split", "data_split partition subset"),
    "order": (
        "step",
        _STEPS,
        "timestamp",
        "time datetime time:timestamp ts event_time created_at start start_time start_timestamp "
        "time_ms time_s timestamp_ms timestamp_utc onset frame",
        _MAYBE_STEPS,
        "t date complete_timestamp end_time",
    ),
    "repetition": ("repetition", "repeat rep trial"),
}
_JOINABLE = ("sequence", "action", "order")


def spelling(name: str) -> str:
    """What is left of a header without case, spaces, punctuation or a duplicate's number."""
    letters = re.sub(r"\.\d+$|[\W_]", "", caseless(name))
    return letters or name


def _spellings(names: str) -> set[str]:
    return set(map(spelling, names.split()))


_RANKS = {role: list(map(_spellings, ranks)) for role, ranks in KNOWN_NAMES.items()}
_KNOWN = {name for ranks in _RANKS.values() for rank in ranks for name in rank}


def is_step(name: str) -> bool:
    return spelling(name) in _spellings(f"step {_STEPS} {_MAYBE_STEPS}")


def is_action_list(name: str) -> bool:
    return spelling(name) in _spellings(f"{ACTION_LISTS} sequence trace")


def count_known(names: Iterable[str], config: LogConfig) -> int:
    """How many of these could be the header of a column that we use."""
    chosen = {spelling(name) for role in KNOWN_NAMES for name in _override(config, role) or ()}
    return len(set(map(spelling, names)) & (_KNOWN | chosen))


@dataclass(frozen=True)
class Header:
    source: str
    names: Sequence[str]
    config: LogConfig
    on_request: Sequence[str] = ()  # columns that are used only if the config names them

    def find(self, role: str) -> tuple[str, ...]:
        """The columns that the config names for this role, else the one known by name, or none."""
        chosen = _override(self.config, role)
        if chosen is not None:
            return tuple(self._named(name, role) for name in chosen)
        # A column that is part of a sequence's id may still be its user, say.
        taken = {
            spelling(name)
            for other in KNOWN_NAMES.keys() - {"sequence"}
            for name in _override(self.config, other) or ()
        }
        free = [name for name in self.names if spelling(name) not in taken]
        ranked = [[name for name in free if _is_among(name, rank)] for rank in _RANKS[role]]
        if role == "order":
            ranked.append([name for name in free if "timestamp" in spelling(name)])
        for found in ranked:
            if len(found) > 1:
                join = ", or join them as [a,b]" if role in _JOINABLE else ""
                raise InputError(
                    f"{self.source}: the columns {listed(found)} could each be the {role}; "
                    f"choose with dataset.{role}_column=NAME{join}."
                )
            if found:
                return (*self._date_of(found[0]), found[0])
        return ()

    def require(self, role: str) -> tuple[str, ...]:
        if found := self.find(role):
            return found
        raise InputError(
            f"{self.source}: found no {role} column among {listed(self.names)}; "
            f"name it with dataset.{role}_column=NAME."
        )

    def _date_of(self, name: str) -> list[str]:
        dates = [other for other in self.names if spelling(other) == "date"]
        return dates[:1] if spelling(name) in ("time", "starttime") else []

    def _named(self, name: str, role: str) -> str:
        names = [*self.names, *self.on_request]
        alike = [other for other in names if _is_among(other, {spelling(name)})]
        if name in names:
            return name
        if len(alike) == 1:
            return alike[0]
        raise InputError(
            f"{self.source} has no column {quoted(name)}; "
            f"set dataset.{role}_column to one of {listed(names)}."
        )


def _is_among(name: str, spellings: set[str]) -> bool:
    if spelling(name) in _KNOWN:
        return spelling(name) in spellings
    # Process-mining tools put `case:` before the attributes of a trace.
    return not spellings.isdisjoint([spelling(name), spelling(name.removeprefix("case:"))])


def _override(config: LogConfig, role: str) -> list[str] | None:
    value = getattr(config, f"{role}_column", None)
    if value is None:
        return None
    names = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
    return [str(name) for name in names if name != ""]
