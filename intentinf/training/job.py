"""One training job: the networks of one intention, or the network that all share."""

import inspect
import logging
import signal
import sys
import time
import warnings
import zipfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import (
    Callback,
    Checkpoint,
    EarlyStopping,
    ModelCheckpoint,
    ProgressBar,
)
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from torch import nn

from intentinf.devices import choose_device, cuda_fault, seeded
from intentinf.environment import changed, quiet
from intentinf.errors import InputError
from intentinf.recognition.sources.networks import new_network
from intentinf.training.config import Recipe, TrainerConfig
from intentinf.training.examples import Examples, TrainingSet, derive_seed
from intentinf.training.module import NextActionModule

CHECKPOINT = "last.ckpt"
_LIGHTNING = ("pytorch_lightning", "lightning_fabric")
_WORTHWHILE_GAIN = 0.002  # nats per action; smaller gains do not extend the training

logger = logging.getLogger(__name__)


def untrained(training: TrainingSet, recipe: Recipe) -> nn.ModuleList:
    """A network for each fold. They begin alike, so that their weights can be averaged."""
    sizes = len(training.vocabulary), len(training.sequences.intentions), training.cues
    first, *others = (new_network(recipe.model, *sizes) for _ in training.held_out)
    for network in others:
        network.load_state_dict(first.state_dict())
    return nn.ModuleList([first, *others])


def train(
    training: TrainingSet,
    recipe: Recipe,
    intention: str | None,
    folder: Path | None = None,
    loggers: Sequence[Logger] = (),
) -> tuple[nn.ModuleList, dict[str, Any]]:
    """The networks and a summary. A folder holds a checkpoint, from which it goes on."""
    started, seed = time.perf_counter(), derive_seed(recipe.seed, intention)
    own = training if intention is None else training.among((intention,))
    examples, device = Examples(own, recipe.trainer, seed), "cpu"
    with seeded(seed):
        networks: Any = untrained(training, recipe)
        module = NextActionModule(networks, recipe.trainer, examples.targets_per_batch, seed)
        if networks[0].is_counted:
            for network, held_out in zip(networks, own.held_out, strict=True):
                network.count(own.sequences.take(~held_out))
        else:
            device = _descend(module, examples, folder, loggers)
    return networks, {
        "curve": module.curve,
        "val_loss": module.best_loss,
        "epochs": len(module.curve),
        "device": device,
        "seconds": time.perf_counter() - started,
    }


def check_arguments(config: TrainerConfig) -> None:
    for key in config.arguments.keys() - inspect.signature(Trainer).parameters.keys():
        raise InputError(f"There is no key trainer.{key}, here or in Lightning's Trainer.")
    if not all(isinstance(each, Callback) for each in config.callbacks):
        raise InputError("trainer.callbacks must list Lightning callbacks; in YAML, by _target_.")


class _TimedCheckpoint(ModelCheckpoint):
    """Lightning's own timer saves in mid-epoch, from where resuming would not be exact."""

    def __init__(self, folder: Path, seconds: float) -> None:
        super().__init__(
            folder,
            Path(CHECKPOINT).stem,
            enable_version_counter=False,
            save_on_train_epoch_end=True,
        )
        self.seconds, self.saved_at = seconds, time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if not is_last and time.monotonic() - self.saved_at >= self.seconds:
            super().on_train_epoch_end(trainer, module)
            self.saved_at = time.monotonic()


def _trainer(
    config: TrainerConfig, validates: bool, folder: Path | None, loggers: Sequence[Logger]
) -> Trainer:
    callbacks, arguments = list(config.callbacks), dict(config.arguments)
    if validates:
        callbacks.append(EarlyStopping("val_loss", _WORTHWHILE_GAIN, config.patience, strict=False))
    if folder is not None:
        callbacks.append(_TimedCheckpoint(folder, config.checkpoint_seconds))
    own = arguments.pop("logger", None) or []
    has_own_bar = any(isinstance(each, ProgressBar) for each in callbacks)
    defaults: dict[str, Any] = {
        "max_epochs": config.max_epochs,
        "accelerator": choose_device(config.accelerator, "trainer.accelerator"),
        "devices": config.devices,
        "precision": config.precision,
        "gradient_clip_val": config.gradient_clip_val,
        "callbacks": callbacks,
        "logger": [*loggers, *(own if isinstance(own, list) else [own])] or False,
        "enable_progress_bar": has_own_bar or (config.enable_progress_bar and sys.stdout.isatty()),
        "enable_checkpointing": any(isinstance(each, Checkpoint) for each in callbacks),
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        "limit_val_batches": None if validates else 0,
        # A job is one process, even inside a SLURM allocation.
        "plugins": [LightningEnvironment()],
    }
    try:
        return Trainer(**defaults | arguments)
    except (MisconfigurationException, TypeError, ValueError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{cause}; correct trainer.accelerator, or that trainer key.") from error


def _descend(
    module: NextActionModule, examples: Examples, folder: Path | None, loggers: Sequence[Logger]
) -> str:
    """Returns the kind of device that it ran on."""
    # Lightning starts any CUDA that it sees, even to train on the CPU.
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if cuda_fault() else {}
    with changed(hidden), quiet(*_LIGHTNING), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="|".join(_LIGHTNING))
        warnings.filterwarnings("ignore", message=".*LeafSpec")
        validates = bool(examples.training.held_out.any())
        trainer = _trainer(module.config, validates, folder, loggers)
        resumed, handler = folder and _intact(folder / CHECKPOINT), signal.getsignal(signal.SIGINT)
        try:
            with _keeping_generator(trainer.strategy.root_device):
                trainer.fit(module, datamodule=examples, ckpt_path=resumed, weights_only=True)
        except SystemExit as stop:
            # Lightning answers Ctrl-C by ignoring any further one and exiting, even in a notebook.
            signal.signal(signal.SIGINT, handler)
            raise KeyboardInterrupt from stop
        except RuntimeError as error:
            if "primitive descriptor" not in str(error):
                raise
            raise InputError(
                f"This processor cannot train in {module.config.precision}; "
                "set trainer.precision=32-true."
            ) from error
    if folder is not None:
        (folder / CHECKPOINT).unlink(missing_ok=True)
    return trainer.strategy.root_device.type


def _keeping_generator(device: torch.device) -> AbstractContextManager[None]:
    if device.type == "cpu":
        return nullcontext()
    return torch.random.fork_rng([device], device_type=device.type)


def _intact(checkpoint: Path) -> Path | None:
    if not checkpoint.exists():
        return None
    try:
        # torch does not verify its archive's checksums, so a flipped bit would pass.
        with zipfile.ZipFile(checkpoint) as archive:
            if archive.testzip() is None:
                logger.info("Going on from %s.", checkpoint)
                return checkpoint
    except zipfile.BadZipFile:
        pass
    logger.warning("The checkpoint %s is damaged, so this job starts again.", checkpoint)
    return None
