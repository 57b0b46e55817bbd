"""What happens after each epoch: the curve, early stopping and checkpoints."""

import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from intentinf.atomic import atomic
from intentinf.training.module import NextActionModule

OnEpoch = Callable[[dict[str, float]], None]

_WORTHWHILE_GAIN = 0.002  # nats per action; smaller gains do not extend the training


class KeepBest(Callback):
    """Records the curve, stops when validation stalls, and ends on the best epoch's weights."""

    def __init__(self, patience: int, on_epoch: OnEpoch) -> None:
        self.patience, self.on_epoch = patience, on_epoch
        self.curve: list[dict[str, float]] = []
        self.best_weights: dict[str, Any] = {}

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, NextActionModule)
        self.curve.append({"epoch": trainer.current_epoch, **module.epoch_losses()})
        self.on_epoch(self.curve[-1])
        if "val_loss" not in self.curve[-1]:
            return
        losses = [point["val_loss"] for point in self.curve]
        if losses[-1] == min(losses):
            self.best_weights = copy.deepcopy(module.state_dict())
        earlier = losses[: -self.patience]
        if earlier and min(losses) > min(earlier) - _WORTHWHILE_GAIN:
            trainer.should_stop = True

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.best_weights:
            module.load_state_dict(self.best_weights)

    def state_dict(self) -> dict[str, Any]:
        return {"curve": self.curve, "best_weights": self.best_weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.curve, self.best_weights = state_dict["curve"], state_dict["best_weights"]
        for point in self.curve:
            self.on_epoch(point)


class TimedCheckpoint(Callback):
    """Saves at the end of an epoch, at most once in `seconds`, so short jobs pay nothing."""

    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self.seconds, self.saved_at = path, seconds, time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if not is_last and time.monotonic() - self.saved_at >= self.seconds:
            with atomic(self.path) as draft:
                trainer.save_checkpoint(draft, weights_only=False)
            self.saved_at = time.monotonic()
