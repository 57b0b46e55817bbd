"""How a log was read. A model keeps this, and reads new logs by it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from intentinf.data.config import LogConfig
from intentinf.data.labels import listed, quoted

Roles = dict[str, tuple[str, ...]]  # columns, by the role that they play
NUMERIC, CATEGORICAL = "numeric", "categorical"
DURATION = "duration"  # the feature that `merge_repeats` makes: a number of frames
Config = TypeVar("Config", bound=LogConfig)


@dataclass(frozen=True)
class Schema:
    """The empty schema is that of a simulator, or of a data set with a reader of its own."""

    columns: Roles = field(default_factory=dict)
    declined: Roles = field(default_factory=dict)  # would have played a role that was set to ''
    order_was_named: bool = False  # so the order column may sort a file, whatever it holds
    keep: dict[str, str] = field(default_factory=dict)
    records: str | None = None
    action_separator: str | None = None
    day_first: bool | None = None
    features: dict[str, str] = field(default_factory=dict)  # each one's kind
    probability_prefix: str | None = None
    probability_column: str | None = None
    header: list[str] | None = None  # `dataset.columns`
    path_pattern: str | None = None
    cut: str | None = None
    merge_repeats: bool | None = None
    max_actions: int | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        roles: dict[str, Any] = {
            key: {role: tuple(names) for role, names in stored.get(key, {}).items()}
            for key in ("columns", "declined")
        }
        return cls(**stored | roles)

    def __str__(self) -> str:
        chosen = [f"{role} = {joined(names)}" for role, names in self.columns.items()]
        if uncertain := self.probability_column or self.probability_prefix:
            chosen.append(
                f"probabilities = {quoted(uncertain)}{'…' * (not self.probability_column)}"
            )
        for kind in (NUMERIC, CATEGORICAL):
            if names := [name for name, own in self.features.items() if own == kind]:
                chosen.append(f"{kind} features = {listed(names)}")
        order = "" if "order" in self.columns else "; actions are in the file's order"
        return f"Columns: {', '.join(chosen)}{order}." if self.columns else ""

    @property
    def aliases(self) -> dict[str, str]:
        """The log's own names for the columns that a table of sequences renames."""
        roles = {
            "sequence": "sequence_id",
            "user": "user",
            "split": "split",
            "intention": "intention",
        }
        return {
            names[0]: roles[role]
            for role, names in self.columns.items()
            if role in roles and len(names) == 1
        }

    def completing(self, config: Config) -> Config:
        """The config, with what is saved of a log's shape and dates where it says nothing."""
        keys = ("records", "day_first", "path_pattern", "cut", "merge_repeats", "max_actions")
        saved: dict[str, Any] = {key: getattr(self, key) for key in keys} | {"columns": self.header}
        return replace(config, **{k: v for k, v in saved.items() if getattr(config, k, 0) is None})


def joined(columns: tuple[str, ...]) -> str:
    return " + ".join(map(quoted, columns))
