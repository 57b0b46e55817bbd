"""The keys of each data set, and their checks."""

import re
from dataclasses import dataclass, field
from typing import Any

from intentinf.data.limits import MAX_ACTIONS
from intentinf.environment import defaults_of
from intentinf.errors import InputError

PAPER_ACTIVITIES = ("put_fridge", "put_dishwasher", "read_book")
WAH_ACTIVITIES = (*PAPER_ACTIVITIES, "setup_table", "prepare_food")
AT_INTENTION = "intention"
_PAUSE = r"(?=.*[1-9])\d+(\.\d+)? ?(s|min|h)"
# Fewer cannot be both learned from and held out.
MIN_TRAINING_SEQUENCES = 2

# Those files explain the keys.
_WAH_SIM = defaults_of("dataset/wah_sim")
_WAH = defaults_of("dataset/wah")
_KEYBOARD_MOUSE_SIM = defaults_of("dataset/keyboard_mouse_sim")
_BREAKFAST = defaults_of("dataset/breakfast")
_CAPTAINCOOK = defaults_of("dataset/captaincook")
_EVENTS = defaults_of("dataset/events")
_KEYBOARD_MOUSE = defaults_of("dataset/keyboard_mouse")


def _require(holds: bool, key: str, value: object, wanted: str) -> None:
    if not holds:
        raise InputError(f"dataset.{key} is {value!r}; it must be {wanted}.")


def _require_at_least(config: object, **minima: int) -> None:
    for key, minimum in minima.items():
        value = getattr(config, key)
        _require(value >= minimum, key, value, f"at least {minimum}")


@dataclass
class WahSimConfig:
    """Simulated households in Watch-And-Help's vocabulary."""

    name: str = _WAH_SIM["name"]
    n_train: int = _WAH_SIM["n_train"]
    n_test1: int = _WAH_SIM["n_test1"]
    n_test2: int = _WAH_SIM["n_test2"]
    seed: int = _WAH_SIM["seed"]

    def __post_init__(self) -> None:
        least = MIN_TRAINING_SEQUENCES * len(PAPER_ACTIVITIES)
        _require_at_least(self, n_train=least, n_test1=0, n_test2=0, seed=0)


@dataclass
class WahConfig:
    """Watch-And-Help's official episodes."""

    name: str = _WAH["name"]
    path: str | None = None
    all_activities: bool = _WAH["all_activities"]
    seed: int = _WAH["seed"]

    def __post_init__(self) -> None:
        _require_at_least(self, seed=0)


@dataclass
class KeyboardMouseSimConfig:
    """A simulation of the text formatting study."""

    name: str = _KEYBOARD_MOUSE_SIM["name"]
    n_train_users: int = _KEYBOARD_MOUSE_SIM["n_train_users"]
    n_test_users: int = _KEYBOARD_MOUSE_SIM["n_test_users"]
    n_repeats: int = _KEYBOARD_MOUSE_SIM["n_repeats"]
    conditions: bool = _KEYBOARD_MOUSE_SIM["conditions"]
    seed: int = _KEYBOARD_MOUSE_SIM["seed"]

    def __post_init__(self) -> None:
        _require_at_least(
            self, n_train_users=MIN_TRAINING_SEQUENCES, n_test_users=0, n_repeats=1, seed=0
        )


@dataclass
class BreakfastConfig:
    """The Breakfast Actions annotations."""

    name: str = _BREAKFAST["name"]
    path: str | None = None
    fold: int = _BREAKFAST["fold"]

    def __post_init__(self) -> None:
        _require(self.fold in (1, 2, 3, 4), "fold", self.fold, "1, 2, 3 or 4")


@dataclass
class CaptainCookConfig:
    """The CaptainCook4D step annotations, cut to their verbs."""

    name: str = _CAPTAINCOOK["name"]
    path: str | None = None


@dataclass
class LogConfig:
    """How to read a log. A column left at None is recognised by name; '' means there is none."""

    name: str = _EVENTS["name"]
    path: str | None = None
    sequence_column: Any = None
    action_column: Any = None
    order_column: Any = None
    intention_column: str | None = None
    user_column: str | None = None
    time_column: Any = None
    feature_columns: Any = None
    probability_prefix: str | None = None
    probability_column: str | None = None
    action_separator: str | None = None
    case_sensitive: bool = _EVENTS["case_sensitive"]
    day_first: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    records: str | None = None
    columns: list[str] | None = None
    path_pattern: str | None = None
    labels: str | None = None
    cut: str | None = None
    merge_repeats: bool | None = None
    keep: Any = None
    join_files: bool = _EVENTS["join_files"]

    def __post_init__(self) -> None:
        separator = self.action_separator
        _require(separator != "", "action_separator", separator, "at least one character")
        _require(isinstance(self.keep, dict | None), "keep", self.keep, "{COLUMN: VALUE}")
        is_cut = not self.cut or self.cut == AT_INTENTION or re.fullmatch(_PAUSE, str(self.cut))
        _require(
            bool(is_cut), "cut", self.cut, f"{AT_INTENTION}, or a pause in s, min or h, as 30min"
        )
        _require(not isinstance(self.columns, str), "columns", self.columns, "a list, as [a,b]")
        if self.probability_prefix and self.probability_column:
            raise InputError("Set dataset.probability_prefix or probability_column, not both.")


@dataclass
class EventsConfig(LogConfig):
    """The user's own log."""

    split_column: str | None = None
    intentions: list[str] | None = None
    max_actions: int | None = None
    test_fraction: float = _EVENTS["test_fraction"]
    seed: int = _EVENTS["seed"]

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(0 <= self.test_fraction < 1, "test_fraction", self.test_fraction, "in [0, 1)")
        is_within = self.max_actions is None or 2 <= self.max_actions < MAX_ACTIONS
        _require(is_within, "max_actions", self.max_actions, f"from 2 to {MAX_ACTIONS - 1:,}")
        _require_at_least(self, seed=0)


@dataclass
class KeyboardMouseConfig(LogConfig):
    """A log of the text formatting study: participant, rule, repetition and action."""

    name: str = _KEYBOARD_MOUSE["name"]
    repetition_column: str | None = None
    test_users: list[int] = field(default_factory=_KEYBOARD_MOUSE["test_users"].copy)
    leave_out: str = _KEYBOARD_MOUSE["leave_out"]


@dataclass
class OwnReaderConfig(EventsConfig):
    """The user's function, whose DataFrame is read as any log. It gets `options`, a `path`,
    and those other keys that its signature names."""

    _target_: str = ""
    options: dict[str, Any] = field(default_factory=dict)


DATASETS: dict[str, type] = {
    config.name: config
    for config in (
        WahSimConfig,
        WahConfig,
        KeyboardMouseConfig,
        KeyboardMouseSimConfig,
        BreakfastConfig,
        CaptainCookConfig,
        EventsConfig,
    )
}
