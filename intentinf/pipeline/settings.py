"""The command line's keys and their types. A section is the dataclass of the code that it sets."""

import hashlib
import json
import logging
import os
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from datetime import datetime
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from hydra.core.config_store import ConfigStore
from hydra.utils import instantiate
from omegaconf import MISSING, DictConfig, OmegaConf

from intentinf.atomic import file_digest
from intentinf.bayes.config import SAMPLERS, InferenceConfig
from intentinf.data.config import DATASETS, EventsConfig, LogConfig, OwnReaderConfig
from intentinf.data.labels import caseless
from intentinf.errors import InputError
from intentinf.networks.config import BUILT_IN, NETWORKS
from intentinf.recognition.config import SOURCE_TARGETS, CalibrationConfig, TrackerConfig
from intentinf.reporting.config import ReportConfig, WandbConfig
from intentinf.training.config import Recipe, TrainerConfig

GROUPS: dict[str, dict[str, Any]] = {"dataset": DATASETS, "model": NETWORKS, "sampler": SAMPLERS}
LEARNING_TASKS = ("train", "cross_validate")
FOLDER_TASKS = (*LEARNING_TASKS, "infer", "predict")  # each ends in a result folder
TASKS = (*FOLDER_TASKS, "describe", "track", "export", "doctor")
# The key that names a task's input, and the tasks that take it.
INPUTS = {"from_dir": ("infer",), "model_dir": ("predict", "track", "export")}
OWN_CODE = {"model": "the network's code", "sources": "the sources' code"}
logger = logging.getLogger(__name__)

MOST_LISTED = 30


@dataclass
class Settings:
    task: str = "train"
    intention: Any = "all"  # all, each, an index or a name
    seed: int = 0
    output_dir: str = MISSING
    from_dir: str | None = None
    model_dir: str | None = None
    baselines: bool = True
    user_folds: Any = 5  # of task=cross_validate: a number, or each
    max_sessions: int = 10_000  # that task=track keeps open
    sessions_file: str | None = None  # where task=track keeps its sessions while it is stopped
    threads: int = 1  # the most that a training job uses; small networks gain nothing from more
    sampling_jobs: int = 0  # above 0, the sampler's shards are a second multirun of this many jobs
    dataset: Any = MISSING
    model: Any = MISSING
    sources: dict[str, Any] = field(default_factory=dict)
    trainer: Any = MISSING
    calibration: CalibrationConfig = field(default_factory=CalibrationConfig)
    inference: InferenceConfig = field(default_factory=InferenceConfig)
    sampler: Any = MISSING
    tracker: TrackerConfig = field(default_factory=TrackerConfig)
    report: ReportConfig = field(default_factory=ReportConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)

    def __post_init__(self) -> None:
        if self.task not in TASKS:
            raise InputError(f"task is {self.task!r}; use one of {', '.join(TASKS)}.")
        minima = {"seed": 0, "max_sessions": 1, "threads": 1, "sampling_jobs": 0}
        for key, least in minima.items():
            if getattr(self, key) < least:
                raise InputError(f"{key} is {getattr(self, key)}; it must be at least {least}.")
        if self.user_folds != "each" and not (type(self.user_folds) is int and self.user_folds > 1):
            raise InputError(f"user_folds is {self.user_folds}; it must be each, or at least 2.")
        if self.seed >= 2**32:
            raise InputError(f"seed is {self.seed}; it must be below 2**32.")
        if not self.output_dir:
            raise InputError("output_dir is empty; name a folder, or leave the key out.")
        self._check_task()
        self._check_folders()

    def _check_task(self) -> None:
        for key, tasks in INPUTS.items():
            if self.task in tasks and not getattr(self, key):
                raise InputError(f"task={self.task} needs {key}=PATH; see --help.")
            if self.task not in tasks and getattr(self, key):
                raise InputError(f"{key} does nothing in task={self.task}; add task={tasks[0]}.")
        if self.task != "track" and self.sessions_file:
            raise InputError(f"sessions_file does nothing in task={self.task}; add task=track.")
        if self.task != "infer" and self.inference.calibrate_on:
            raise InputError("inference.calibrate_on is for task=infer; a model calibrates itself.")
        if self.task != "train" and self.intention != "all":
            raise InputError(f"intention does nothing in task={self.task}; leave it out.")

    def _check_folders(self) -> None:
        if self.task in FOLDER_TASKS and isinstance(self.dataset, LogConfig) and self.dataset.path:
            logs, out = (Path(each).expanduser() for each in (self.dataset.path, self.output_dir))
            if out.resolve().is_relative_to(logs.resolve()):
                raise InputError(
                    f"output_dir ({out}) lies inside dataset.path, where the next run would read "
                    "the results as logs; choose an output_dir outside it."
                )

    @property
    def title(self) -> str:
        """What to call a run in which nothing is swept."""
        if self.task not in LEARNING_TASKS:
            return self.task
        model = self.recipe.model
        return f"{model.get('name') or model['_target_'].rpartition('.')[2]} on {self.dataset.name}"

    @property
    def recipe(self) -> Recipe:
        """As it is configured. `live_recipe` has the objects that its trainer keys describe."""
        own = asdict(self)
        sources = list(own["sources"].values())
        return Recipe(own["model"], self.trainer, self.calibration, self.seed, sources)

    @property
    def live_recipe(self) -> Recipe:
        described = {"callbacks": self.trainer.callbacks, "arguments": self.trainer.arguments}
        return replace(self.recipe, trainer=replace(self.trainer, **_instantiated(described)))

    @property
    def live_sampler(self) -> Any:
        """A built-in sampler's config, or the user's own sampler."""
        if is_dataclass(self.sampler):
            return self.sampler
        sampler = _instantiated({k: v for k, v in self.sampler.items() if k != "name"})
        sampler.name = self.sampler.get("name", type(sampler).__name__)
        return sampler

    @property
    def learning(self) -> dict[str, Any]:
        """The keys that decide what is learnt from the sequences."""
        keys = asdict(self.recipe)
        del keys["trainer"]["enable_progress_bar"], keys["trainer"]["checkpoint_seconds"]
        for group, section in OWN_CODE.items():
            if targets := self.own_classes(group):
                keys[section] = list(map(code_digest, targets))
        if self.task == "cross_validate":
            keys |= {"user_folds": self.user_folds, "baselines": self.baselines}
        return keys

    def own_classes(self, group: str) -> list[str]:
        """The user's classes in `model` or `sources`."""
        described = [self.recipe.model] if group == "model" else self.recipe.sources
        built_in = {*BUILT_IN, *SOURCE_TARGETS.values()}
        return [each["_target_"] for each in described if each["_target_"] not in built_in]


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@cache
def code_digest(target: str) -> str:
    """Of the file that defines this class."""
    return file_digest(Path(str(import_module(target.rpartition(".")[0]).__file__)))


def register() -> None:
    """Tell Hydra the schema. Launchers hand this store on, so all jobs see one default folder."""
    OmegaConf.register_new_resolver("expanduser", os.path.expanduser, replace=True)
    store = ConfigStore.instance()
    folder = f"outputs/{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"
    schema = OmegaConf.structured(Settings)
    schema.output_dir = folder
    store.store(name="schema", node=schema)


def parse(config: DictConfig) -> Settings:
    """Checked settings from a composed config. A built-in `_target_` picks its section's type."""
    given: Any = OmegaConf.to_container(config)
    schema = OmegaConf.structured(Settings)
    if "_target_" in given["sources"]:
        raise InputError(
            "A source's file nests its keys under a name, as conf/sources/counts.yaml."
        )
    for name, section in [*((group, given[group]) for group in GROUPS), *given["sources"].items()]:
        if not (isinstance(section, dict) and "_target_" in section):
            raise InputError(
                f"The file for {name} needs a `_target_`; copy one from conf/, or give your own, "
                "as in `_target_: your_module.YourClass`."
            )
    for group, choices in GROUPS.items():
        types = {
            getattr(each, "_target_", f"{each.__module__}.{each.__name__}"): each
            for each in choices.values()
        }
        if chosen := types.get(given[group]["_target_"]):
            schema[group] = OmegaConf.structured(chosen)
            del given[group]["_target_"]
        elif group == "dataset":
            schema.dataset = OmegaConf.structured(OwnReaderConfig)
            known = {*_keys(EventsConfig), "_target_"}
            options = {key: given[group].pop(key) for key in given[group].keys() - known}
            given[group]["options"] = options
    schema.trainer, given["trainer"] = TrainerConfig, TrainerConfig.keys_of(given["trainer"])
    return cast(Settings, OmegaConf.to_object(OmegaConf.merge(schema, given)))


def unknown_key(full_key: str, schema: Any) -> str:
    section, dot, key = full_key.rpartition(".")
    schemas = {"trainer": [TrainerConfig]} | {
        name: list(each.values()) for name, each in GROUPS.items()
    }
    known = {name for each in schemas.get(section, [schema]) for name in _keys(each)}
    if full_key == "dataset.path":
        return "A simulated data set takes no dataset.path; for a log, add dataset=events."
    passing = f" To pass it to Lightning's Trainer, write +{full_key}." * (section == "trainer")
    if key not in known and (close := get_close_matches(key, sorted(known), n=1)):
        return f"There is no key {full_key}; did you mean {section}{dot}{close[0]}?{passing}"
    return f"There is no key {full_key}; add --help to this command to see its keys.{passing}"


def _keys(schema: Any) -> list[str]:
    return [entry.name for entry in fields(schema)] if is_dataclass(schema) else []


def _instantiated(described: dict[str, Any]) -> Any:
    return instantiate(described, _convert_="all")


def select(selector: Any, intentions: Sequence[str]) -> tuple[str, ...]:
    """A bare number is an index, unless it is too large and no name could pass for an index."""
    if selector in ("all", "each"):
        return tuple(intentions)
    is_number = type(selector) is int
    if is_number and 0 <= selector < len(intentions):
        return (intentions[selector],)
    if not (is_number and _names_look_like_indices(intentions)):
        for name in intentions:
            if caseless(name) == caseless(str(selector)):
                return (name,)
    listed = ", ".join(f"{index} ({name})" for index, name in enumerate(intentions[:MOST_LISTED]))
    more = " and more" if len(intentions) > MOST_LISTED else ""
    hint = " To sweep several, add -m." if "," in str(selector) else ""
    raise InputError(
        f"There is no intention {selector!r}; use each, or one of {listed}{more}.{hint}"
    )


def select_all(selectors: Sequence[Any], intentions: Sequence[str]) -> tuple[str, ...]:
    """In the data set's order, however they were listed."""
    chosen = {name for selector in selectors for name in select(selector, intentions)}
    by_index = any(type(selector) is int for selector in selectors)
    if by_index and len(chosen) < len(intentions) and _names_look_like_indices(intentions):
        logger.warning("A bare number is an index. For a name, quote it: intention=\"'1','2'\".")
    return tuple(name for name in intentions if name in chosen)


def _names_look_like_indices(intentions: Sequence[str]) -> bool:
    return not {str(index) for index in range(len(intentions))}.isdisjoint(intentions)
