"""Settings of the Bayesian stage and its two samplers."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from intentinf.environment import defaults_of
from intentinf.errors import InputError

if TYPE_CHECKING:
    from intentinf.bayes.sampler import Sampler

TEN_FRACTIONS = tuple(tenths / 10 for tenths in range(1, 11))
LEARNED, UNIFORM = "learned", "uniform"
ALPHA_RANGE = (1e-3, 1e4)

# Those files explain the keys.
_STAN = defaults_of("sampler/stan")
_FILTER = defaults_of("sampler/filter")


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
    # In task=infer: the split whose labelled sequences calibrate the evidence of the others.
    calibrate_on: str | None = None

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
    name: str = _STAN["name"]
    chains: int = _STAN["chains"]
    warmup: int = _STAN["warmup"]
    draws: int = _STAN["draws"]
    adapt_delta: float = _STAN["adapt_delta"]
    max_rhat: float = _STAN["max_rhat"]
    min_ess: int = _STAN["min_ess"]
    retries: int = _STAN["retries"]
    keep_draws: int = _STAN["keep_draws"]
    stan_file: str | None = None
    max_posteriors: int = _STAN["max_posteriors"]
    pool_by: str | None = None

    def __post_init__(self) -> None:
        _require_own_name(self)
        _require_at_least(self, chains=2, warmup=1, draws=10, min_ess=0, retries=0, keep_draws=0)
        _require_at_least(self, max_posteriors=1)
        if not 0.1 <= self.adapt_delta < 1:
            raise InputError(f"sampler.adapt_delta is {self.adapt_delta}; it must lie in [0.1, 1).")
        if not self.max_rhat > 1:
            raise InputError(f"sampler.max_rhat is {self.max_rhat}; it must be above 1.")
        if self.stan_file is not None and not Path(self.stan_file).expanduser().is_file():
            raise InputError(f"sampler.stan_file: there is no file {self.stan_file}.")


@dataclass
class FilterConfig:
    name: str = _FILTER["name"]
    tolerance: float = _FILTER["tolerance"]
    exact_budget: int = _FILTER["exact_budget"]
    max_particles: int = _FILTER["max_particles"]
    device: str = _FILTER["device"]

    def __post_init__(self) -> None:
        _require_own_name(self)
        _require_at_least(self, exact_budget=0, max_particles=64)
        if not 0 < self.tolerance < math.inf:
            raise InputError(f"sampler.tolerance is {self.tolerance}; it must be above 0.")
        if self.device not in ("auto", "cpu", "cuda"):
            raise InputError(f"sampler.device is {self.device!r}; choose auto, cpu or cuda.")


@dataclass
class NoSamplerConfig:
    name: str = defaults_of("sampler/none")["name"]

    def __post_init__(self) -> None:
        _require_own_name(self)


SamplerConfig = StanConfig | FilterConfig | NoSamplerConfig
SamplerChoice: TypeAlias = "str | SamplerConfig | Sampler"
SAMPLERS: dict[str, type[SamplerConfig]] = {
    "stan": StanConfig,
    "filter": FilterConfig,
    "none": NoSamplerConfig,
}


def study_config(choice: object) -> StanConfig | None:
    """The choice, if it has Stan sample a whole study."""
    return choice if isinstance(choice, StanConfig) and choice.pool_by else None
