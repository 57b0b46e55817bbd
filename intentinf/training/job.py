"""One training job: the networks of one intention, or the network that all share."""

import logging
import signal
import time
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
import safetensors.torch
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from torch import nn

from intentinf.atomic import atomic
from intentinf.data.corpus import Corpus
from intentinf.errors import InputError
from intentinf.networks.building import build_network
from intentinf.networks.ngram import NGram
from intentinf.training.callbacks import KeepBest, OnEpoch, TimedCheckpoint
from intentinf.training.config import Recipe, TrainerConfig
from intentinf.training.examples import Examples
from intentinf.training.module import NextActionModule
from intentinf.training.study import WEIGHTS, Study, derive_seed

CHECKPOINT = "last.ckpt"

log = logging.getLogger(__name__)


def train(
    corpus: Corpus,
    recipe: Recipe,
    intention: str | None,
    folder: Path,
    on_epoch: OnEpoch | None = None,
) -> dict[str, Any]:
    """Train a network per fold into `folder`, going on from a checkpoint that lies there."""
    started = time.perf_counter()
    study = Study.of(corpus, recipe)
    served = corpus.intentions if intention is None else (intention,)
    own = np.isin(study.labels, [corpus.intentions.index(name) for name in served])
    n_actions, seed = len(study.vocabulary), derive_seed(recipe.seed, intention)
    examples = Examples(
        study.tokens.take(own), study.labels[own], study.held_out[:, own], n_actions, recipe.trainer
    )

    curve: list[dict[str, float]] = []
    device = "cpu"
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        networks = nn.ModuleList(
            build_network(recipe.model, n_actions, len(corpus.intentions)) for _ in study.held_out
        )
        if isinstance(networks[0], NGram):
            for network, held_out in zip(networks, examples.held_out, strict=True):
                cast(NGram, network).count(examples.tokens.take(~held_out))
        else:
            module = NextActionModule(networks, examples, recipe.trainer, seed)
            with _progress(intention or "all intentions", recipe.trainer, on_epoch) as advance:
                curve, device = _descend(module, folder / CHECKPOINT, advance)

    with atomic(folder / WEIGHTS) as draft:
        weights = {name: value.clone() for name, value in networks.state_dict().items()}
        draft.write_bytes(safetensors.torch.save(weights))
    (folder / CHECKPOINT).unlink(missing_ok=True)
    return {
        "curve": curve,
        "val_loss": min(
            (point["val_loss"] for point in curve if "val_loss" in point), default=None
        ),
        "epochs": len(curve),
        "device": device,
        "seconds": time.perf_counter() - started,
    }


def _descend(
    module: NextActionModule, checkpoint: Path, on_epoch: OnEpoch
) -> tuple[list[dict[str, float]], str]:
    config = module.config
    best = KeepBest(config.patience, on_epoch)
    with _quiet_lightning():
        try:
            trainer = Trainer(
                max_epochs=config.max_epochs,
                accelerator=config.accelerator,
                devices=config.devices,
                precision=cast(Any, config.precision),
                gradient_clip_val=config.gradient_clip_val,
                callbacks=[best, TimedCheckpoint(checkpoint, config.checkpoint_seconds)],
                # A job is one process, even inside a SLURM allocation.
                plugins=[LightningEnvironment()],
                barebones=True,
            )
        except MisconfigurationException as error:
            raise InputError(f"{error} Set trainer.accelerator=auto.") from error
        resumed, handler = _intact(checkpoint), signal.getsignal(signal.SIGINT)
        try:
            trainer.fit(module, datamodule=module.examples, ckpt_path=resumed, weights_only=True)
        except SystemExit as stop:
            # Lightning answers Ctrl-C by ignoring any further one and exiting, even in a notebook.
            signal.signal(signal.SIGINT, handler)
            raise KeyboardInterrupt from stop
    return best.curve, trainer.strategy.root_device.type


def _intact(checkpoint: Path) -> Path | None:
    if not checkpoint.exists():
        return None
    try:
        # torch does not verify its archive's checksums, so a flipped bit would pass.
        with zipfile.ZipFile(checkpoint) as archive:
            if archive.testzip() is None:
                log.info("Going on from %s.", checkpoint)
                return checkpoint
    except zipfile.BadZipFile:
        pass
    log.warning("The checkpoint %s is damaged, so this job starts again.", checkpoint)
    return None


@contextmanager
def _progress(title: str, config: TrainerConfig, on_epoch: OnEpoch | None) -> Iterator[OnEpoch]:
    console = Console(stderr=True)
    with Progress(
        TextColumn("Training {task.description}", markup=False),
        *Progress.get_default_columns()[1:2],
        MofNCompleteColumn(),
        TextColumn("epochs, loss {task.fields[loss]:.3f}"),
        console=console,
        transient=True,
        disable=not (config.enable_progress_bar and console.is_terminal),
    ) as progress:
        task = progress.add_task(title, total=config.max_epochs, loss=np.nan)

        def advance(point: dict[str, float]) -> None:
            progress.update(task, advance=1, loss=point.get("val_loss", point["train_loss"]))
            if on_epoch is not None:
                on_epoch(point)

        yield advance


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        warnings.filterwarnings("ignore", message=".*LeafSpec")
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
