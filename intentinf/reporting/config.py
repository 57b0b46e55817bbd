"""Settings of the report and of Weights & Biases."""

from dataclasses import dataclass, field

from intentinf.errors import InputError

WANDB_MODES = ("auto", "online", "offline", "disabled")


@dataclass
class ReportConfig:
    save_figures: bool = True  # also write figures/ (PDF and PNG) and tables/ (CSV)
    group_by: list[str] = field(default_factory=list)  # per-sequence columns to score apart


@dataclass
class WandbConfig:
    mode: str = "auto"  # online with a key and offline without, unless WANDB_MODE says otherwise
    project: str | None = None  # WANDB_PROJECT, or else "intentinf"
    entity: str | None = None
    tags: list[str] = field(default_factory=list)
    ids: bool = False  # send user and sequence ids as they are, and not stand-in numbers
    log_model: bool = False  # upload the saved model, and the action names in it, as an artifact

    def __post_init__(self) -> None:
        if self.mode not in WANDB_MODES:
            raise InputError(f"wandb.mode is {self.mode!r}; use one of {', '.join(WANDB_MODES)}.")
        if self.project and (len(self.project) > 128 or set(self.project) & set("/\\#?%:")):
            raise InputError("wandb.project takes at most 128 characters, and none of /\\#?%:")
