"""Settings of the Bayesian stage and its two samplers."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from intentinf.errors import InputError

TEN_FRACTIONS = tuple(tenths / 10 for tenths in range(1, 11))
LEARNED, UNIFORM = "learned", "uniform"
ALPHA_RANGE = (1e-3, 1e4)


def check_alpha(alpha: float) -> None:
    low, high = ALPHA_RANGE
    if not low <= alpha <= high:
        raise InputError(f"alpha is {alpha}; choose a value from {low:g} to {high:g} (1 is flat).")


def _require_at_least(config: object, **minima: int) -> None:
    for key, least in minima.items():
        if (value := getattr(config, key)) < least:
            raise InputError(f"sampler.{key} is {value}; it must be at least {least}.")


def _require_own_name(config: "SamplerConfig") -> None:
    if config.name != type(config).name:
        raise InputError(f"sampler.name is {config.name!r}; choose with sampler=stan or filter.")


@dataclass
class InferenceConfig:
    fractions: list[float] = field(default_factory=lambda: list(TEN_FRACTIONS))
    # The Dirichlet concentration of the share. It does not touch the probability.
    alpha: float = 1.0
    # learned, uniform, or weights by name or by position. It does not touch the share.
    prior: Any = LEARNED

    def __post_init__(self) -> None:
        try:
            self.fractions = sorted({float(fraction) for fraction in self.fractions})
        except (TypeError, ValueError):
            raise InputError(
                f"fractions is {self.fractions!r}; list numbers, as [0.5, 1]."
            ) from None
        if not self.fractions or not all(0 < fraction <= 1 for fraction in self.fractions):
            raise InputError(
                f"fractions is {self.fractions}; list one or more values above 0 and at most 1."
            )
        check_alpha(self.alpha)


@dataclass
class StanConfig:
    name: str = "stan"
    chains: int = 4
    warmup: int = 1000
    draws: int = 1000
    # Below Stan's 0.8, because share.stan's coordinates are nearly normal.
    adapt_delta: float = 0.7
    # A posterior passes with no divergence, R-hat below max_rhat and both ESS of at least min_ess.
    max_rhat: float = 1.01
    min_ess: int = 400
    retries: int = 2
    # The most sequences whose draws are kept.
    keep_draws: int = 200
    # A program with the data block of stan_models/share.stan.
    stan_file: str | None = None

    def __post_init__(self) -> None:
        _require_own_name(self)
        _require_at_least(self, chains=2, warmup=1, draws=10, min_ess=0, retries=0, keep_draws=0)
        if not 0.1 <= self.adapt_delta < 1:
            raise InputError(f"sampler.adapt_delta is {self.adapt_delta}; it must lie in [0.1, 1).")
        if not self.max_rhat > 1:
            raise InputError(f"sampler.max_rhat is {self.max_rhat}; it must be above 1.")
        if self.stan_file is not None and not Path(self.stan_file).expanduser().is_file():
            raise InputError(f"sampler.stan_file: there is no file {self.stan_file}.")


@dataclass
class FilterConfig:
    name: str = "filter"
    # The Monte Carlo error to stay under, in posterior standard deviations.
    tolerance: float = 0.015
    # The most count vectors to enumerate; longer prefixes get particles.
    exact_budget: int = 4096
    max_particles: int = 131_072
    device: str = "auto"

    def __post_init__(self) -> None:
        _require_own_name(self)
        _require_at_least(self, exact_budget=0, max_particles=64)
        if not 0 < self.tolerance < math.inf:
            raise InputError(f"sampler.tolerance is {self.tolerance}; it must be above 0.")
        if self.device not in ("auto", "cpu", "cuda"):
            raise InputError(f"sampler.device is {self.device!r}; choose auto, cpu or cuda.")


SamplerConfig = StanConfig | FilterConfig
SAMPLERS: dict[str, type[SamplerConfig]] = {
    "stan": StanConfig,
    "filter": FilterConfig,
}
