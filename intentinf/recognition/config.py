"""How evidence becomes a probability, and how a stream is followed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from intentinf.environment import defaults_of
from intentinf.errors import InputError

# The built-in ones, each with its `_target_` and options.
SOURCES = {
    name: defaults_of(f"sources/{name}")[name]
    for name in ("counts", "habits", "histograms", "trees")
}
SOURCE_TARGETS = {name: source["_target_"] for name, source in SOURCES.items()}
ERROR_RATES = (0.2, 0.1, 0.05, 0.01)  # those that reports and exported models have thresholds for
INGREDIENTS = ("repetition", "action", "length", "tail", "conflict")


@dataclass
class CalibrationConfig:
    enabled: bool = True  # off: `probability` is the plain product of the evidence
    without: list[str] = field(default_factory=list)  # sources and INGREDIENTS, for ablations

    def check(self, sources: Sequence[str]) -> None:
        known = {*sources, *INGREDIENTS, "bigram"}  # which the counts have at order 2 only
        if not set(self.without) <= known or set(sources) - {"histogram"} <= set(self.without):
            raise InputError(
                f"calibration.without is {self.without}; it may name {', '.join(INGREDIENTS)}, "
                f"and all but one of {', '.join(sources)}."
            )


@dataclass
class TrackerConfig:
    error_rate: float = 0.1  # how often a first decision may be wrong
    switch_rate: Any = 0.0  # the chance, at each action, that the intention changes; or learned
    share_window: int = 0  # give the share over this many latest actions; 0 gives none

    def __post_init__(self) -> None:
        if not 0 < self.error_rate < 1:
            raise InputError(f"error_rate is {self.error_rate}; it must be between 0 and 1.")
        rate = self.switch_rate
        if rate != "learned" and (isinstance(rate, str) or not 0 <= rate < 1):
            raise InputError(f"switch_rate is {rate}; it must be from 0 to below 1, or learned.")
        if not 0 <= self.share_window <= 10_000:
            raise InputError(f"share_window is {self.share_window}; it must be from 0 to 10,000.")
