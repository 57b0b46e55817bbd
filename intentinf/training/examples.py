"""The LightningDataModule: at each step, one batch for each fold's network."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from intentinf.data.ragged import Ragged
from intentinf.networks.batches import PADDING, Steps, by_length
from intentinf.training.config import TrainerConfig

_VALIDATION_STEPS = 2048
_TRAINING_STEPS = 16_384  # a larger batch comes in pieces, or one long outlier would pad it all


class Batch(NamedTuple):
    fold: int
    inputs: Tensor
    targets: Tensor
    intentions: Tensor


class Examples(LightningDataModule):
    def __init__(
        self,
        tokens: Ragged,
        labels: np.ndarray,
        held_out: np.ndarray,
        n_actions: int,
        config: TrainerConfig,
    ) -> None:
        super().__init__()
        self.tokens, self.labels, self.held_out = tokens, labels, held_out
        self.n_actions, self.batch_size = n_actions, config.batch_size
        self.by_prefix = config.examples == "prefixes"
        # An example is a sequence and how much of it to read.
        self.owners = tokens.owners if self.by_prefix else np.arange(len(tokens))
        self.lengths = tokens.positions + 1 if self.by_prefix else tokens.lengths
        self.training = [np.flatnonzero(~fold[self.owners]) for fold in held_out]
        self.steps_per_epoch = -(-max(map(len, self.training)) // self.batch_size)
        self.targets_per_epoch = int((~held_out @ tokens.lengths).sum())
        self.validation_targets = int((held_out @ tokens.lengths).sum())

    def setup(self, stage: str) -> None:
        assert self.trainer is not None
        self.place(self.trainer.strategy.root_device)

    def place(self, device: torch.device) -> None:
        """Move the data to the device, once for the whole job."""
        self.device = device
        self.steps = Steps(self.tokens, self.n_actions, self.device)
        lengths = self.tokens.lengths
        self.validation = [
            self._batch(fold, members, lengths[members])
            for fold, held_out in enumerate(self.held_out)
            for members in by_length(lengths * held_out, _VALIDATION_STEPS)
        ]

    def train_dataloader(self) -> range:
        # Lightning counts the steps; it would take longer to hand a batch over than to cut it.
        return range(self.steps_per_epoch)

    def epoch(self, seed: int) -> Iterator[list[Batch]]:
        random = np.random.default_rng(seed)
        plans = [self._deal(examples, random) for examples in self.training]
        for groups in zip(*plans, strict=True):
            yield [
                self._training_batch(fold, group[piece])
                for fold, group in enumerate(groups)
                for piece in by_length(self.lengths[group], _TRAINING_STEPS)
            ]

    def _deal(self, examples: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        if self.by_prefix:
            return np.array_split(random.permutation(examples), self.steps_per_epoch)
        # Like lengths go together, to save padding; the jitter mixes neighbours anew each epoch.
        jittered = self.lengths[examples] * random.uniform(0.95, 1.05, len(examples))
        groups = np.array_split(examples[np.argsort(jittered)], self.steps_per_epoch)
        return [groups[index] for index in random.permutation(len(groups))]

    def _training_batch(self, fold: int, examples: np.ndarray) -> Batch:
        batch = self._batch(fold, self.owners[examples], self.lengths[examples])
        if self.by_prefix:
            # Only a prefix's last action is its target.
            batch.targets[:, :-1].masked_fill_(batch.targets[:, 1:] != PADDING, PADDING)
        return batch

    def _batch(self, fold: int, sequences: np.ndarray, lengths: np.ndarray) -> Batch:
        inputs, targets = self.steps.batch(self.tokens.offsets[sequences], lengths)
        return Batch(
            fold, inputs, targets, torch.as_tensor(self.labels[sequences], device=self.device)
        )
