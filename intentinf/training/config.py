"""Everything that decides what is learnt from a corpus."""

from dataclasses import asdict, dataclass, field
from typing import Any

from intentinf.errors import InputError
from intentinf.networks.config import LSTMConfig, SharedConfig
from intentinf.recognition.config import CalibrationConfig

EXAMPLES = ("sequences", "prefixes")
ACCELERATORS = ("auto", "cpu", "gpu", "cuda", "mps")


@dataclass
class TrainerConfig:
    max_epochs: int = 150
    batch_size: int = 32
    learning_rate: float = 0.01
    weight_decay: float = 0.1
    patience: int = 6  # epochs without a better validation loss before training stops
    folds: int = 4  # networks per intention; 1 is a single holdout, and 0 holds nothing out
    examples: str = "sequences"  # or "prefixes": each is an example of its own, as in the paper
    checkpoint_seconds: float = 60.0
    # These go to Lightning's Trainer as they are.
    accelerator: str = "auto"
    devices: Any = 1
    precision: str = "32-true"
    gradient_clip_val: float | None = None
    enable_progress_bar: bool = True

    def __post_init__(self) -> None:
        for key in ("max_epochs", "batch_size", "learning_rate", "patience"):
            if not getattr(self, key) > 0:
                raise InputError(f"trainer.{key} is {getattr(self, key)}; it must be above 0.")
        for key in ("weight_decay", "folds", "checkpoint_seconds", "gradient_clip_val"):
            if not (getattr(self, key) or 0) >= 0:
                raise InputError(f"trainer.{key} is {getattr(self, key)}; it must be at least 0.")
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
    # `_target_` names the network's class; other keys but `name` go to its constructor.
    model: dict[str, Any] = field(default_factory=lambda: asdict(LSTMConfig()))
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    calibration: CalibrationConfig = field(default_factory=CalibrationConfig)
    seed: int = 0

    @property
    def shared(self) -> bool:
        """Whether one network serves all intentions."""
        return self.model["_target_"] == SharedConfig._target_

    def check_network(self) -> None:
        """Fail now, and not after training, if a user's class cannot serve."""
        from intentinf.networks.checks import check_network

        check_network(self.model)
