"""The LightningModule, which trains the networks of all folds side by side."""

import math
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from intentinf.errors import IntentinfError
from intentinf.networks.batches import Padded
from intentinf.training.config import TrainerConfig
from intentinf.training.examples import Batch, derive_seed


class NextActionModule(LightningModule):
    """Logs `train_loss` and `val_loss` per action, and ends on the best epoch's weights."""

    def __init__(
        self, networks: nn.ModuleList, config: TrainerConfig, targets_per_batch: float, seed: int
    ) -> None:
        super().__init__()
        self.networks, self.config, self.seed = networks, config, seed
        self.targets_per_batch = targets_per_batch
        self.curve: list[dict[str, float]] = []
        # In memory, since writing them would take longer than most epochs.
        self.best_weights: dict[str, Tensor] = {}

    @property
    def best_loss(self) -> float | None:
        return min((point["val_loss"] for point in self.curve if "val_loss" in point), default=None)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            self.parameters(),
            lr=self.config.learning_rate,
            weight_decay=self.config.weight_decay,
            fused=self.config.gradient_clip_val is None or None,
        )

    def training_step(self, batch: Batch) -> Tensor:
        # One divisor for all batches, or actions in short sequences would count for more.
        return self._logged_loss("train_loss", batch) / self.targets_per_batch

    def validation_step(self, batch: Batch) -> None:
        self._logged_loss("val_loss", batch)

    def on_train_epoch_start(self) -> None:
        # An epoch's randomness is its own, so a resumed job repeats an unbroken one exactly.
        seed = derive_seed(self.seed, self.current_epoch)
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def on_train_epoch_end(self) -> None:
        logged = self.trainer.callback_metrics
        losses: dict[str, float] = {
            name: logged[name].item() for name in ("train_loss", "val_loss") if name in logged
        }
        if not all(map(math.isfinite, losses.values())):
            raise IntentinfError(
                f"The loss became NaN or infinite in epoch {self.current_epoch}; "
                "lower trainer.learning_rate or set trainer.gradient_clip_val."
            )
        if losses.get("val_loss", math.inf) < (self.best_loss or math.inf):
            self.best_weights = {name: value.clone() for name, value in self.state_dict().items()}
        self.curve.append({"epoch": self.current_epoch, **losses})

    def on_fit_end(self) -> None:
        if self.best_weights:
            self.load_state_dict(self.best_weights)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"curve": self.curve, "best_weights": self.best_weights}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.curve, self.best_weights = checkpoint["curve"], checkpoint["best_weights"]
        for logger in self.loggers:
            for point in self.curve:
                logger.log_metrics(point, int(point["epoch"]))

    def _logged_loss(self, name: str, batch: Batch) -> Tensor:
        losses = []
        for fold, padded, intentions in batch.pieces:
            network: Any = self.networks[fold]
            features = _thinned(padded.features) if self.training else padded.features
            logits = network.for_intentions(intentions, *network.inputs(padded.tokens, features))
            losses.append(_loss(logits, padded))
        loss, n = torch.stack(losses).sum(), batch.n_targets
        self.log(name, loss.detach() / n, on_step=False, on_epoch=True, batch_size=n, prog_bar=True)
        return loss


def _loss(logits: Tensor, padded: Padded) -> Tensor:
    if padded.candidates is not None:
        return -padded.log_likelihood(logits.log_softmax(-1)).sum()
    return cross_entropy(logits.flatten(0, 1), padded.targets.flatten(), reduction="sum")


def _thinned(features: Tensor) -> Tensor:
    """Any feature may be missing later: a quarter of the sequences lose all, and half lose some."""
    if not features.numel():
        return features
    kept = 2 * torch.rand_like(features[:, :1, :1]) - 0.5
    return features * (torch.rand_like(features[:, :1]) < kept)
