"""The variants that a command asks for, composed and checked before any of them runs."""

import hashlib
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from intentinf.environment import PATH_KEYS
from intentinf.errors import InputError
from intentinf.pipeline.overrides import sweep_intention_last
from intentinf.pipeline.settings import Settings, parse

LONGEST_NAME = 100
SWEEP_DIR = "${expanduser:${output_dir}}/work/hydra"


class Sweep:
    """A single run is a sweep of one variant. A search's variants are the corners of its space."""

    def __init__(self, config: DictConfig) -> None:
        self.config = config
        self.multirun = config.hydra.mode == RunMode.MULTIRUN
        sweeper = config.hydra.sweeper
        self.search = self.multirun and not sweeper._target_.endswith(".BasicSweeper")
        params = (sweeper.get("params") or {}) if self.multirun else {}
        lines = [f"{key}={value}" for key, value in params.items()]
        lines += _raw(config.hydra.overrides.task)
        parser = OverridesParser.create(GlobalHydra.instance().config_loader())
        overrides = {item.get_key_element(): item for item in parser.parse_overrides(lines)}

        intention = overrides.get("intention")
        self.intentions: list[Any] | None = None
        if intention and intention.is_discrete_sweep():
            self.intentions = [_intention(parser, line) for line in _choices(intention)]
            del overrides["intention"]
        self.swept = [key for key, item in overrides.items() if item.is_sweep_override()]

        choices = [_choices(item) for item in overrides.values()]
        self.variants: dict[str, tuple[list[str], Settings]] = {}
        for combination in _one_at_a_time(choices) if self.search else itertools.product(*choices):
            name = variant_name(swept_values(combination, self.swept))
            self.variants[name] = (list(combination), self.compose(combination, check_hydra=True))

        self.task, self.output_dir = self._common("task"), self._common("output_dir")
        self._check()

    def compose(self, overrides: Sequence[str], check_hydra: bool = False) -> Settings:
        own = self.config.hydra
        lines = [*_raw(own.overrides.hydra), *overrides]
        config = hydra.compose(own.job.config_name, lines, return_hydra_config=True)
        with open_dict(config):
            theirs = config.pop("hydra")
        # Hydra sets these up once, before it reads any swept file.
        for part in ("launcher", "sweeper") if check_hydra else ():
            if _raw(theirs[part]) != _raw(own[part]):
                swept = ", ".join(
                    f"{k}={v}" for k, v in swept_values(overrides, self.swept).items()
                )
                raise InputError(
                    f"{swept} sets hydra.{part}, which cannot differ within a sweep; take it out "
                    f"of that file, and choose it on the command line with hydra/{part}=NAME."
                )
        return parse(config)

    def selectors(self, settings: Settings) -> list[Any]:
        """The values that `intention` takes within a variant."""
        return self.intentions or [settings.intention]

    def arrange_jobs(self, most_intentions: int) -> int:
        """Returns how many jobs a variant has."""
        selectors = self.selectors(next(iter(self.variants.values()))[1])
        each = most_intentions if self.multirun and selectors == ["each"] else None
        sweep_intention_last(self.config.hydra.overrides, each)
        return each or len(selectors)

    def _common(self, key: str) -> str:
        values = {getattr(settings, key) for _, settings in self.variants.values()}
        if len(values) > 1:
            raise InputError(f"{key} cannot be swept; give it one value.")
        return values.pop()

    def _check(self) -> None:
        own = _raw(self.config.hydra)
        moved = own["run"]["dir"] != "." or own["sweep"]["dir"] != SWEEP_DIR
        if moved or own["job"]["chdir"]:
            raise InputError("Hydra's own folders are not used; say where with output_dir=DIR.")
        if self.intentions and self.task != "train":
            raise InputError(f"intention does nothing in task={self.task}; leave it out.")
        if (
            not self.multirun
            and _raw(self.config.hydra.runtime.choices)["hydra/launcher"] != "basic"
        ):
            raise InputError("A launcher only runs sweeps; add -m, as in -m intention=each.")
        for _, settings in self.variants.values():
            if settings.sampling_jobs and not self.multirun:
                raise InputError("sampling_jobs needs a launcher; add -m and hydra/launcher=NAME.")
            if self.search and (self.task, self.selectors(settings)) != ("train", ["all"]):
                raise InputError("A search scores whole models; leave out task and intention.")
            if self.search and settings.trainer.folds == 0:
                raise InputError("A search needs a validation score; set trainer.folds above 0.")
        if self.search and any(key.lstrip("+").startswith("dataset") for key in self.swept):
            raise InputError("Scores on different data cannot be ranked; search no dataset key.")


def swept_values(overrides: Sequence[str], swept: Sequence[str]) -> dict[str, str]:
    pairs = (override.partition("=") for override in overrides)
    return {key.lstrip("+"): value.strip("'\"") for key, _, value in pairs if key in swept}


def variant_name(values: Mapping[str, str]) -> str:
    """Also its folder's name, and its W&B run's. Unsafe or long text gives way to a hash, and a
    path to its last part."""
    name = ",".join(f"{key}={value}" for key, value in values.items())
    short = ",".join(
        f"{key}={PurePath(value).name if key in PATH_KEYS or value.startswith('/') else value}"
        for key, value in values.items()
    )
    safe = re.sub(r"[^\w.,=+-]", "_", short, flags=re.ASCII)[-LONGEST_NAME:]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _choices(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    sweep = override.value()
    values = (
        [sweep.start, sweep.end]
        if isinstance(sweep, IntervalSweep)
        else list(override.sweep_string_iterator())
    )
    if not values:
        raise InputError(f"{override.input_line} sweeps over nothing; give it a value.")
    return [f"{override.get_key_element()}={value}" for value in values]


def _one_at_a_time(choices: list[list[str]]) -> list[tuple[str, ...]]:
    first = tuple(values[0] for values in choices)
    return [first] + [
        (*first[:place], value, *first[place + 1 :])
        for place, values in enumerate(choices)
        for value in values[1:]
    ]


def _intention(parser: OverridesParser, line: str) -> Any:
    """The value that a job would see, without the cost of composing its whole config."""
    return OmegaConf.create({"intention": parser.parse_override(line).value()}).intention


def _raw(node: Any) -> Any:
    return OmegaConf.to_container(node, resolve=False)
