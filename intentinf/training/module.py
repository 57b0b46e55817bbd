"""The LightningModule, which trains the networks of all folds side by side."""

import math

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from intentinf.errors import IntentinfError
from intentinf.networks.shared import SharedLSTM
from intentinf.training.config import TrainerConfig
from intentinf.training.examples import Batch, Examples
from intentinf.training.study import derive_seed


class NextActionModule(LightningModule):
    def __init__(
        self, networks: nn.ModuleList, examples: Examples, config: TrainerConfig, seed: int
    ) -> None:
        super().__init__()
        self.networks, self.examples, self.config, self.seed = networks, examples, config, seed

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            self.parameters(),
            lr=self.config.learning_rate,
            weight_decay=self.config.weight_decay,
            fused=self.config.gradient_clip_val is None or None,
        )

    def on_train_epoch_start(self) -> None:
        # An epoch's randomness is its own, so a resumed job repeats an unbroken one exactly.
        seed = derive_seed(self.seed, self.current_epoch)
        torch.manual_seed(seed)
        self._batches = self.examples.epoch(seed)
        self._loss_sum = torch.zeros((), device=self.device)

    def training_step(self, _step: int) -> Tensor:
        loss = torch.stack([self._loss(batch) for batch in next(self._batches)]).sum()
        self._loss_sum += loss.detach()
        # One divisor for all batches, or actions in short sequences would count for more.
        return loss * (self.examples.steps_per_epoch / self.examples.targets_per_epoch)

    def epoch_losses(self) -> dict[str, float]:
        """The loss per action in the epoch that just ended, and on held-out sequences if any."""
        losses = {"train_loss": self._loss_sum.item() / self.examples.targets_per_epoch}
        if self.examples.validation:
            self.eval()
            with torch.no_grad():
                total = sum(self._loss(batch) for batch in self.examples.validation)
            self.train()
            losses["val_loss"] = float(total) / self.examples.validation_targets
        if not all(map(math.isfinite, losses.values())):
            raise IntentinfError(
                f"The loss became NaN or infinite in epoch {self.current_epoch}; "
                "lower trainer.learning_rate or set trainer.gradient_clip_val."
            )
        return losses

    def _loss(self, batch: Batch) -> Tensor:
        network = self.networks[batch.fold]
        shared = isinstance(network, SharedLSTM)
        logits = network(batch.inputs, batch.intentions) if shared else network(batch.inputs)
        return cross_entropy(logits.flatten(0, 1), batch.targets.flatten(), reduction="sum")
