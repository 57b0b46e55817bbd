"""The command line's keys and their types. Each section is the dataclass of the code it sets."""

import os
import secrets
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any, cast

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, DictConfig, OmegaConf

from intentinf.bayes.config import SAMPLERS, InferenceConfig
from intentinf.data.config import DATASETS, LogConfig
from intentinf.errors import InputError
from intentinf.networks.config import BUILT_IN, NETWORKS
from intentinf.pipeline.files import NETWORK_CODE, module_digest
from intentinf.recognition.config import CalibrationConfig, TrackerConfig
from intentinf.reporting.config import ReportConfig, WandbConfig
from intentinf.training.config import Recipe, TrainerConfig

GROUPS: dict[str, dict[str, Any]] = {"dataset": DATASETS, "model": NETWORKS, "sampler": SAMPLERS}
LEARNING_TASKS = ("train", "cross_validate")
FOLDER_TASKS = (*LEARNING_TASKS, "infer", "predict")  # each ends in a result folder
TASKS = (*FOLDER_TASKS, "describe", "track", "doctor")
# The key that names a task's input, and the tasks that take it.
INPUTS = {"from_dir": ("infer",), "model_dir": ("predict", "track")}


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
    threads: int = 1  # the most that a training job uses; small networks gain nothing from more
    sampling_jobs: int = 0  # above 0, the sampler's shards are a second multirun of this many jobs
    dataset: Any = MISSING
    model: Any = MISSING
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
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
        self._check_groups()
        self._check_folders()

    def _check_task(self) -> None:
        for key, tasks in INPUTS.items():
            if self.task in tasks and not getattr(self, key):
                raise InputError(f"task={self.task} needs {key}=PATH; see --help.")
            if self.task not in tasks and getattr(self, key):
                raise InputError(f"{key} does nothing in task={self.task}; add task={tasks[0]}.")
        if self.task != "train" and self.intention != "all":
            raise InputError(f"intention does nothing in task={self.task}; leave it out.")

    def _check_groups(self) -> None:
        for group in ("dataset", "sampler"):
            if not is_dataclass(getattr(self, group)):
                raise InputError(
                    f"A {group} file must build on one of {', '.join(GROUPS[group])}; "
                    f"begin it with `defaults: [{list(GROUPS[group])[-1]}]`."
                )
        if not (is_dataclass(self.model) or "_target_" in self.model):
            raise InputError("A model file needs `_target_: your_module.YourClass`.")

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
        return Recipe(asdict(self)["model"], self.trainer, self.calibration, self.seed)

    @property
    def learning(self) -> dict[str, Any]:
        """The keys that decide what is learnt from a corpus."""
        keys = asdict(self.recipe)
        del keys["trainer"]["enable_progress_bar"], keys["trainer"]["checkpoint_seconds"]
        if self.has_own_network:
            keys[NETWORK_CODE] = module_digest(keys["model"]["_target_"].rpartition(".")[0])
        if self.task == "cross_validate":
            keys |= {"user_folds": self.user_folds, "baselines": self.baselines}
        return keys

    @property
    def has_own_network(self) -> bool:
        return self.recipe.model["_target_"] not in BUILT_IN


def register() -> None:
    """Tell Hydra the schema. Launchers hand this store on, so all jobs see one default folder."""
    OmegaConf.register_new_resolver("expanduser", os.path.expanduser, replace=True)
    store = ConfigStore.instance()
    folder = f"outputs/{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"
    schema = OmegaConf.structured(Settings)
    schema.output_dir = folder
    store.store(name="schema", node=schema)
    for group, choices in GROUPS.items():
        for name, node in choices.items():
            store.store(group=group, name=name, node=node)


def parse(config: DictConfig) -> Settings:
    """Checked settings from a composed config."""
    _refuse_added_keys(config, "")
    return cast(Settings, OmegaConf.to_object(config))


def unknown_key(full_key: str, schema: Any) -> str:
    section, dot, key = full_key.rpartition(".")
    known = [entry.name for entry in fields(schema)] if is_dataclass(schema) else []
    if full_key == "dataset.path":
        return "A simulated data set takes no dataset.path; for a log, add dataset=events."
    if close := get_close_matches(key, known, n=1):
        return f"There is no key {full_key}; did you mean {section}{dot}{close[0]}?"
    return f"There is no key {full_key}; add --help to this command to see its keys."


def _refuse_added_keys(node: DictConfig, prefix: str) -> None:
    """Hydra lets `+key=value` past the schema, and the value would then be ignored."""
    schema = OmegaConf.get_type(node)
    if not is_dataclass(schema):
        return
    known = {entry.name for entry in fields(schema)}
    for key, child in node.items_ex(resolve=False):
        full_key = prefix + str(key)
        if key not in known:
            raise InputError(unknown_key(full_key, schema))
        if isinstance(child, DictConfig):
            _refuse_added_keys(child, f"{full_key}.")
