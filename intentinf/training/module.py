"""The LightningModule, which trains the networks of a cohort's jobs and folds in one pass."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from intentinf.errors import IntentinfError
from intentinf.training.config import TrainerConfig
from intentinf.training.examples import Examples, derive_seed
from intentinf.training.pieces import Batch
from intentinf.training.stack import Graphs, Pass, Stack, inputs_of

Curve = list[dict[str, float]]


def best_loss(curve: Curve) -> float | None:
    return min((point["val_loss"] for point in curve if "val_loss" in point), default=None)


class NextActionModule(LightningModule):
    """Logs `train_loss` and `val_loss` per action, and ends on each job's best weights.

    A network that a batch lacks gets no gradient, so Adam leaves it and its step count alone.
    """

    scales: Tensor

    def __init__(self, jobs: nn.ModuleList, examples: Examples, config: TrainerConfig) -> None:
        super().__init__()
        self.jobs: Any = jobs
        self.examples, self.config = examples, config
        self.curves: list[Curve] = [[] for _ in jobs]
        # In memory, since writing them would take longer than most epochs.
        self.best_weights: dict[int, dict[str, Tensor]] = {}
        self._totals: dict[str, tuple[Any, Any]] = {}  # this round's losses and targets, by job
        # One divisor for all of a job's batches, or actions in short sequences would count more.
        scales = torch.tensor([1 / dealer.targets_per_batch for dealer in examples.dealers])
        self.register_buffer("scales", scales, persistent=False)

    def configure_optimizers(self) -> Any:
        config = self.config
        optimizer = torch.optim.AdamW(
            self.parameters(),
            lr=config.learning_rate,
            betas=(config.momentum, 0.999),
            weight_decay=config.weight_decay,
            fused=config.gradient_clip_val is None or None,
        )
        slowing = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda rounds: 1 / (1 + config.rate_decay * rounds)
        )
        return [optimizer], [slowing]

    def training_step(self, batch: Batch) -> Tensor | None:
        if not batch.pieces:  # The jobs with more batches have finished.
            return None
        return (self._logged_losses("train_loss", batch) * self.scales).sum()

    def validation_step(self, batch: Batch) -> None:
        losses = self._logged_losses("val_loss", batch)
        for job in np.flatnonzero(batch.n_targets):
            self.log(
                f"val_loss/{job}", losses[job] / batch.n_targets[job], batch_size=1, logger=False
            )

    def losses(self, batch: Batch) -> Tensor:
        """The sum of each job's."""
        log_p = [
            piece.padded.log_likelihood(logits.log_softmax(-1, dtype=torch.float32))
            for piece, logits in zip(batch.pieces, self._logits(batch), strict=True)
        ]
        return log_p[0].new_zeros(len(self.jobs)).index_add(0, batch.jobs, -torch.cat(log_p))

    def finish(self, job: int) -> None:
        """The others go on. The last is left to the Trainer, which may have a `min_epochs`."""
        self.trainer.should_stop = self.examples.learning == [job]
        if not self.trainer.should_stop:
            self.examples.learning.remove(job)

    def on_train_epoch_start(self) -> None:
        # For users' networks. A round's randomness is its own, so that resuming is exact.
        seed = derive_seed(self.examples.dealers[0].seed, self.current_epoch)
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)
        self._totals = {}

    def on_train_epoch_end(self) -> None:
        totals = {name: (sums.tolist(), counts) for name, (sums, counts) in self._totals.items()}
        for job in self.examples.learning.copy():
            losses = {name: sums[job] / int(n[job]) for name, (sums, n) in totals.items() if n[job]}
            epochs = (self.current_epoch + 1) / self.examples.dealers[job].n_rounds
            self._record(job, epochs, losses)
            if epochs == self.config.max_epochs:
                self.finish(job)

    def on_fit_end(self) -> None:
        for job, weights in self.best_weights.items():
            self.jobs[job].load_state_dict(weights)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"curves": self.curves, "best_weights": self.best_weights}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.curves, self.best_weights = checkpoint["curves"], checkpoint["best_weights"]
        for logger in self.loggers:
            for step, point in enumerate(self.curves[0]):
                logger.log_metrics(point, step)

    def _record(self, job: int, epochs: float, losses: dict[str, float]) -> None:
        if not all(map(math.isfinite, losses.values())):
            raise IntentinfError(
                f"The loss became NaN or infinite in epoch {math.ceil(epochs) - 1}; "
                "lower trainer.learning_rate or set trainer.gradient_clip_val."
            )
        if losses.get("val_loss", math.inf) < (best_loss(self.curves[job]) or math.inf):
            weights = self.jobs[job].state_dict()
            self.best_weights[job] = {name: value.clone() for name, value in weights.items()}
        begun = self.current_epoch / self.examples.dealers[job].n_rounds
        self.curves[job].append({"epoch": begun, **losses})

    def _logged_losses(self, name: str, batch: Batch) -> Tensor:
        losses, n = self.losses(batch), int(batch.n_targets.sum())
        sums, counts = self._totals.get(name, (0, 0))
        self._totals[name] = sums + losses.detach(), counts + batch.n_targets
        mean = losses.detach().sum() / n
        self.log(name, mean, on_step=False, on_epoch=True, batch_size=n, prog_bar=True)
        return losses

    def _logits(self, batch: Batch) -> Iterator[Tensor]:
        may_replay = self.training and self.config.cuda_graphs and self.device.type == "cuda"
        may_replay &= not torch.is_autocast_enabled()
        largest = max(batch.pieces, key=lambda piece: len(piece.networks))
        for piece in batch.pieces:
            if len(piece.networks) == 1:
                [(job, fold)] = piece.networks
                yield Pass(self.jobs[job][fold])(*inputs_of(piece))
            else:
                self._stack.template.train(self.training)
                stack = self._graphs if may_replay and piece is largest else self._stack
                yield stack.logits(*self._stack.arguments(piece)).flatten(0, 1)

    @cached_property
    def _stack(self) -> Stack:
        return Stack(self.jobs)

    @cached_property
    def _graphs(self) -> Graphs:
        return Graphs(self._stack, self.config.batch_size, self.examples.costs.most_steps)
