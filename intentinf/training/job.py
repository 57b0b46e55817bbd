"""Trains a cohort of jobs. A job is the networks of one intention, or those that all share."""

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
from typing import Any, NamedTuple

import numpy as np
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
from intentinf.training.cohorts import costs_of
from intentinf.training.config import Recipe, TrainerConfig
from intentinf.training.examples import Cohort, Examples, TrainingSet, derive_seed
from intentinf.training.module import Curve, NextActionModule, best_loss

CHECKPOINT = "last.ckpt"
_LIGHTNING = ("pytorch_lightning", "lightning_fabric")
_WORTHWHILE_GAIN = 0.002  # nats per action; smaller gains do not extend the training
_PSEUDO_COUNT = 0.3

logger = logging.getLogger(__name__)


class Trained(NamedTuple):
    networks: nn.ModuleList  # by fold
    summary: dict[str, Any]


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
    cohort: Cohort,
    folder: Path | None = None,
    loggers: Sequence[Logger] = (),
) -> dict[str | None, Trained]:
    """A folder holds a checkpoint, from which it goes on."""
    started, device = time.perf_counter(), "cpu"
    jobs: Any = nn.ModuleList()
    for intention in cohort:
        with seeded(derive_seed(recipe.seed, intention)):
            jobs.append(untrained(training, recipe))
    own = training if recipe.shared else training.among(cohort)
    for intention, networks in zip(cohort, jobs, strict=True):
        for network, seen in zip(networks, ~own.held_out & own.own(intention), strict=True):
            if network.is_counted:
                network.count(own.sequences.take(seen))
            elif recipe.built_in:
                _begin_at_frequencies(network, own.sequences.actions.take(seen).values)
    curves: list[Curve] = [[] for _ in cohort]
    if not jobs[0][0].is_counted:
        examples = Examples(own, recipe, cohort, costs_of(jobs[0][0], own, recipe))
        module = NextActionModule(jobs, examples, recipe.trainer)
        name = CHECKPOINT if len(cohort) == 1 else f"{derive_seed(*cohort)}-{CHECKPOINT}"
        with seeded(0):
            device = _descend(module, folder and folder / name, loggers)
        curves = module.curves
    shared = {"device": device, "seconds": (time.perf_counter() - started) / len(cohort)}
    return {
        intention: Trained(networks, {**_summary(curve), **shared})
        for intention, networks, curve in zip(cohort, jobs, curves, strict=True)
    }


def _summary(curve: Curve) -> dict[str, Any]:
    epochs = 1 + int(curve[-1]["epoch"]) if curve else 0
    return {"curve": curve, "val_loss": best_loss(curve), "epochs": epochs}


@torch.no_grad()
def _begin_at_frequencies(network: nn.Module, actions: np.ndarray) -> None:
    """Descent would spend a third of its steps on learning how common each action is."""
    *_, output = (layer for layer in network.modules() if isinstance(layer, nn.Linear))
    log_counts = np.log(np.bincount(actions, minlength=output.out_features) + _PSEUDO_COUNT)
    output.bias.copy_(torch.as_tensor(log_counts - log_counts.mean()))


def check_arguments(config: TrainerConfig) -> None:
    for key in config.arguments.keys() - inspect.signature(Trainer).parameters.keys():
        raise InputError(f"There is no key trainer.{key}, here or in Lightning's Trainer.")
    if not all(isinstance(each, Callback) for each in config.callbacks):
        raise InputError("trainer.callbacks must list Lightning callbacks; in YAML, by _target_.")


class _JobStopping(EarlyStopping):
    """Stops one job of a cohort."""

    def __init__(self, job: int, patience: int) -> None:
        super().__init__(f"val_loss/{job}", _WORTHWHILE_GAIN, patience, strict=False)
        self.job = job

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if self.job in module.examples.learning:
            super().on_train_epoch_end(trainer, module)
            if trainer.should_stop:
                module.finish(self.job)


class _TimedCheckpoint(ModelCheckpoint):
    """Lightning's own timer saves in mid-epoch, from where resuming would not be exact."""

    def __init__(self, path: Path, seconds: float) -> None:
        super().__init__(
            path.parent,
            path.stem,
            enable_version_counter=False,
            save_on_train_epoch_end=True,
        )
        self.seconds, self.saved_at = seconds, time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.should_stop and time.monotonic() - self.saved_at >= self.seconds:
            super().on_train_epoch_end(trainer, module)
            self.saved_at = time.monotonic()


def _trainer(
    config: TrainerConfig, examples: Examples, checkpoint: Path | None, loggers: Sequence[Logger]
) -> Trainer:
    callbacks, arguments = list(config.callbacks), dict(config.arguments)
    if examples.validates:
        callbacks += [_JobStopping(job, config.patience) for job in examples.learning]
    if checkpoint is not None:
        callbacks.append(_TimedCheckpoint(checkpoint, config.checkpoint_seconds))
    own = arguments.pop("logger", None) or []
    has_own_bar = any(isinstance(each, ProgressBar) for each in callbacks)
    defaults: dict[str, Any] = {
        "max_epochs": config.max_epochs * max(dealer.n_rounds for dealer in examples.dealers),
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
        "limit_val_batches": None if examples.validates else 0,
        # A job is one process, even inside a SLURM allocation.
        "plugins": [LightningEnvironment()],
    }
    try:
        return Trainer(**defaults | arguments)
    except (MisconfigurationException, TypeError, ValueError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{cause}; correct trainer.accelerator, or that trainer key.") from error


def _descend(module: NextActionModule, checkpoint: Path | None, loggers: Sequence[Logger]) -> str:
    """Returns the kind of device that it ran on."""
    # Lightning starts any CUDA that it sees, even to train on the CPU.
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if cuda_fault() else {}
    with changed(hidden), quiet(*_LIGHTNING), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="|".join(_LIGHTNING))
        warnings.filterwarnings("ignore", message=".*LeafSpec")
        trainer = _trainer(module.config, module.examples, checkpoint, loggers)
        resumed, handler = checkpoint and _intact(checkpoint), signal.getsignal(signal.SIGINT)
        try:
            with _keeping_generator(trainer.strategy.root_device):
                trainer.fit(
                    module, datamodule=module.examples, ckpt_path=resumed, weights_only=True
                )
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
    if checkpoint is not None:
        checkpoint.unlink(missing_ok=True)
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
