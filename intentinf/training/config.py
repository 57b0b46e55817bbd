"""Everything that decides what is learnt from a data set."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from intentinf.environment import defaults_of
from intentinf.errors import InputError
from intentinf.networks.config import BUILT_IN, LSTMConfig, SharedConfig
from intentinf.recognition.config import SOURCES, CalibrationConfig

EXAMPLES = ("sequences", "prefixes")
ACCELERATORS = ("auto", "cpu", "gpu", "cuda", "mps")

# That file explains the keys.
_DEFAULT = defaults_of("trainer/default")


@dataclass
class TrainerConfig:
    max_epochs: int = _DEFAULT["max_epochs"]
    batch_size: int = _DEFAULT["batch_size"]
    learning_rate: float = _DEFAULT["learning_rate"]
    rate_decay: float = _DEFAULT["rate_decay"]
    momentum: float = _DEFAULT["momentum"]
    weight_decay: float = _DEFAULT["weight_decay"]
    patience: int = _DEFAULT["patience"]
    folds: int = _DEFAULT["folds"]
    examples: str = _DEFAULT["examples"]
    checkpoint_seconds: float = _DEFAULT["checkpoint_seconds"]
    cuda_graphs: bool = _DEFAULT["cuda_graphs"]
    accelerator: str = _DEFAULT["accelerator"]
    devices: Any = _DEFAULT["devices"]
    precision: str = _DEFAULT["precision"]
    gradient_clip_val: float | None = None
    enable_progress_bar: bool = _DEFAULT["enable_progress_bar"]
    callbacks: list[Any] = field(default_factory=_DEFAULT["callbacks"].copy)
    arguments: dict[str, Any] = field(default_factory=dict)  # any others of Lightning's Trainer

    @classmethod
    def keys_of(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """With the keys that are no fields gathered under `arguments`."""
        own = {each.name for each in fields(cls)} - {"arguments"}
        others = {key: value for key, value in given.items() if key not in own}
        return {key: given[key] for key in given.keys() & own} | {"arguments": others}

    def __post_init__(self) -> None:
        for key in ("max_epochs", "batch_size", "learning_rate", "patience"):
            if not getattr(self, key) > 0:
                raise InputError(f"trainer.{key} is {getattr(self, key)}; it must be above 0.")
        for key in (
            "rate_decay",
            "weight_decay",
            "folds",
            "checkpoint_seconds",
            "gradient_clip_val",
        ):
            if not (getattr(self, key) or 0) >= 0:
                raise InputError(f"trainer.{key} is {getattr(self, key)}; it must be at least 0.")
        if not 0 <= self.momentum < 1:
            raise InputError(f"trainer.momentum is {self.momentum}; it must be from 0 to below 1.")
        for key, known in {
            "examples": EXAMPLES,
            "accelerator": ACCELERATORS,
            "precision": ("32-true", "32", "bf16-mixed", "16-mixed"),
        }.items():
            if str(getattr(self, key)) not in known:
                raise InputError(
                    f"trainer.{key} is {getattr(self, key)!r}; use one of {', '.join(known)}."
                )
        if self.devices != 1 and not (isinstance(self.devices, list) and len(self.devices) == 1):
            raise InputError(
                f"trainer.devices is {self.devices}; a job uses one device, so give 1 or an index "
                "such as [2], and spread jobs over devices with a launcher."
            )


@dataclass
class Recipe:
    # `_target_` names a network's or a source's class; other keys but `name` are its options.
    model: dict[str, Any] = field(default_factory=lambda: asdict(LSTMConfig()))
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    calibration: CalibrationConfig = field(default_factory=CalibrationConfig)
    seed: int = 0
    sources: list[dict[str, Any]] = field(default_factory=lambda: list(map(dict, SOURCES.values())))

    @property
    def shared(self) -> bool:
        """Whether one network serves all intentions."""
        return self.model["_target_"] == SharedConfig._target_

    @property
    def built_in(self) -> bool:
        return self.model["_target_"] in BUILT_IN
