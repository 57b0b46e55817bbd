"""The settings of each data set."""

from dataclasses import dataclass, field
from typing import Any

from intentinf.errors import InputError

PAPER_ACTIVITIES = ("put_fridge", "put_dishwasher", "read_book")
WAH_ACTIVITIES = (*PAPER_ACTIVITIES, "setup_table", "prepare_food")
# Fewer cannot be both learned from and held out.
MIN_TRAINING_SEQUENCES = 2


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

    name: str = "wah_sim"
    n_train: int = 300
    n_test1: int = 38
    n_test2: int = 22  # these have mixed goals
    seed: int = 0

    def __post_init__(self) -> None:
        least = MIN_TRAINING_SEQUENCES * len(PAPER_ACTIVITIES)
        _require_at_least(self, n_train=least, n_test1=0, n_test2=0, seed=0)


@dataclass
class WahConfig:
    """Watch-And-Help's official episodes."""

    name: str = "wah"
    path: str | None = None  # watch_data.zip, or its folder
    all_activities: bool = False  # all five, not only the paper's three
    seed: int = 0  # deals test sequences to virtual users

    def __post_init__(self) -> None:
        _require_at_least(self, seed=0)


@dataclass
class KeyboardMouseSimConfig:
    """A simulation of the text formatting study."""

    name: str = "keyboard_mouse_sim"
    n_train_users: int = 11
    n_test_users: int = 5
    n_repeats: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        _require_at_least(
            self, n_train_users=MIN_TRAINING_SEQUENCES, n_test_users=0, n_repeats=1, seed=0
        )


@dataclass
class BreakfastConfig:
    """The Breakfast Actions annotations."""

    name: str = "breakfast"
    path: str | None = None  # the folder of XML files, or a tar or zip archive of it
    fold: int = 1  # which of the four official groups of participants is tested

    def __post_init__(self) -> None:
        _require(self.fold in (1, 2, 3, 4), "fold", self.fold, "1, 2, 3 or 4")


@dataclass
class CaptainCookConfig:
    """The CaptainCook4D step annotations, cut to their verbs."""

    name: str = "captaincook"
    path: str | None = None  # a folder with the two JSON files; without it they are downloaded


@dataclass
class LogConfig:
    """How to read a log. A column left at None is recognised by name; '' means there is none."""

    name: str = "events"
    path: str | None = None  # a file, or a folder of files
    # These three take one name, or a list of columns to join.
    sequence_column: Any = None
    action_column: Any = None
    order_column: Any = None
    intention_column: str | None = None
    user_column: str | None = None
    action_separator: str | None = None  # for a cell that holds all of a sequence's actions
    case_sensitive: bool = False  # keep actions apart that differ only in case
    day_first: bool | None = None  # whether 01/02/2024 is in February
    encoding: str | None = None
    sheet: str | None = None
    records: str | None = None  # the key of a JSON object's list of events
    keep: Any = None  # {COLUMN: VALUE}: only rows with these values
    join_files: bool = False  # whether an id that is in several files of a folder is one sequence

    def __post_init__(self) -> None:
        separator = self.action_separator
        _require(separator != "", "action_separator", separator, "at least one character")
        _require(isinstance(self.keep, dict | None), "keep", self.keep, "{COLUMN: VALUE}")


@dataclass
class EventsConfig(LogConfig):
    """The user's own log."""

    split_column: str | None = None
    intentions: list[str] | None = None  # keep only these, in this order
    test_fraction: float = 0.2  # held out when the log does not say what to test on
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(0 <= self.test_fraction < 1, "test_fraction", self.test_fraction, "in [0, 1)")
        _require_at_least(self, seed=0)


@dataclass
class KeyboardMouseConfig(LogConfig):
    """A log of the text formatting study: participant, rule, repetition and action."""

    name: str = "keyboard_mouse"
    repetition_column: str | None = None
    test_users: list[int] = field(default_factory=lambda: [12, 13, 14, 15, 16])
    leave_out: str = "custom"  # rules whose name contains this are no part of the experiment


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
