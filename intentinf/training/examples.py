"""What the networks learn from: the folds that all jobs agree on, and the LightningDataModule."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from intentinf.data.copies import copies_of
from intentinf.data.folds import deal_folds
from intentinf.data.limits import check_logits
from intentinf.data.sequences import VALIDATION, Sequences, Vocabulary
from intentinf.networks.batches import Batcher, Padded, by_length
from intentinf.recognition.cues import Cues
from intentinf.training.config import Recipe, TrainerConfig

_HOLDOUT_FOLDS = 5  # a single holdout is a fifth of the data
_VALIDATION_STEPS = 2048
_TRAINING_STEPS = 16_384  # a larger batch comes in pieces, or one long outlier would pad it all

Picks = tuple[np.ndarray, ...]  # the examples of one batch, by fold


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The training sequences, encoded, and which of them each fold's networks must not see."""

    vocabulary: Vocabulary
    cues: Cues
    sequences: Sequences
    held_out: np.ndarray  # folds × sequences; a sequence is held out of one fold at most

    @classmethod
    def of(cls, sequences: Sequences, recipe: Recipe) -> Self:
        training = sequences.take(sequences.is_training)
        vocabulary = Vocabulary.of_training(training)
        check_logits(sequences.lengths.max(), len(vocabulary))
        held_out, labels = _hold_out(training, recipe), training.labels
        for fold in held_out:
            # No fold may be left without an example of an intention.
            fold &= np.isin(labels, labels[~fold])
        cues = Cues.of_training(training)
        return cls(vocabulary, cues, cues.encode(vocabulary.encode(training)), held_out)

    def among(self, intentions: tuple[str, ...]) -> Self:
        kept = self.sequences.table["intention"].isin(intentions).to_numpy()
        return replace(
            self, sequences=self.sequences.among(intentions), held_out=self.held_out[:, kept]
        )


def derive_seed(*parts: object) -> int:
    """A seed that depends on what the work is, and not on when or where it runs."""
    return zlib.crc32(repr(parts).encode())


def _hold_out(training: Sequences, recipe: Recipe) -> np.ndarray:
    seed, n_folds = derive_seed(recipe.seed, "folds"), recipe.trainer.folds
    if n_folds == 0:
        return np.zeros((1, len(training)), dtype=bool)
    if n_folds == 1:
        marked = np.array(training.table["split"] == VALIDATION)
        marked &= ~copies_of(training, ~marked)
        return (marked if marked.any() else deal_folds(training, _HOLDOUT_FOLDS, seed) == 0)[None]
    folds = deal_folds(training, n_folds, seed)
    return folds == np.unique(folds)[:, None]


class Piece(NamedTuple):
    """Sequences of like length for one fold's network, padded."""

    fold: int
    padded: Padded
    intentions: Tensor


@dataclass
class Batch:
    pieces: list[Piece]
    n_targets: int

    def to(self, device: torch.device) -> Self:
        return replace(self, pieces=move_data_to_device(self.pieces, device))


class Examples(LightningDataModule):
    """Each batch has examples for every fold's network. An epoch's order depends on its number."""

    def __init__(self, training: TrainingSet, config: TrainerConfig, seed: int) -> None:
        super().__init__()
        self.training, self.by_prefix = training, config.examples == "prefixes"
        self.batches = _Batches(training, self.by_prefix, _TRAINING_STEPS)
        examples = [np.flatnonzero(~fold[self.batches.owners]) for fold in training.held_out]
        self.dealer = _Dealer(examples, self.batches, config.batch_size, seed)
        n_targets = (~training.held_out @ training.sequences.lengths).sum()
        self.targets_per_batch = float(n_targets / len(self.dealer))

    def train_dataloader(self) -> DataLoader:
        return _loader(self.batches, self.dealer)

    def val_dataloader(self) -> DataLoader:
        picks = tuple(map(np.flatnonzero, self.training.held_out))
        return _loader([_Batches(self.training, False, _VALIDATION_STEPS)[picks]], None)


def _loader(batches: "_Batches | list[Batch]", sampler: "_Dealer | None") -> DataLoader:
    # With a generator of its own, it leaves alone the one that dropout and exact resuming rely on.
    return DataLoader(batches, batch_size=None, sampler=sampler, generator=torch.Generator())  # type: ignore[arg-type]


class _Batches(Dataset):
    """An example is a sequence and how much of it to read."""

    def __init__(self, training: TrainingSet, by_prefix: bool, most_steps: int) -> None:
        self.tokens, self.labels = training.sequences.actions, training.sequences.labels
        self.by_prefix, self.most_steps = by_prefix, most_steps
        self.owners = self.tokens.owners if by_prefix else np.arange(len(self.tokens))
        self.lengths = self.tokens.positions + 1 if by_prefix else self.tokens.lengths
        self.batcher = Batcher(training.sequences, training.cues.for_networks)

    def __getitem__(self, picks: Picks) -> Batch:
        pieces = [
            self._piece(fold, examples[group])
            for fold, examples in enumerate(picks)
            for group in by_length(self.lengths[examples], self.most_steps)
        ]
        examples = np.concatenate(picks)
        return Batch(pieces, len(examples) if self.by_prefix else int(self.lengths[examples].sum()))

    def _piece(self, fold: int, examples: np.ndarray) -> Piece:
        owners = self.owners[examples]
        starts, lengths = self.tokens.offsets[owners], self.lengths[examples]
        padded = self.batcher.batch(starts, lengths, only_last=self.by_prefix)
        return Piece(fold, padded, torch.from_numpy(self.labels[owners]))


class _Dealer(Sampler[Picks]):
    def __init__(
        self, examples: list[np.ndarray], batches: _Batches, batch_size: int, seed: int
    ) -> None:
        self.examples, self.batches, self.seed, self.epoch = examples, batches, seed, 0
        self.n_batches = -(-max(map(len, examples)) // batch_size)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.n_batches

    def __iter__(self) -> Iterator[Picks]:
        random = np.random.default_rng(derive_seed(self.seed, self.epoch))
        yield from zip(*(self._deal(each, random) for each in self.examples), strict=True)

    def _deal(self, examples: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        if self.batches.by_prefix:
            return np.array_split(random.permutation(examples), self.n_batches)
        # Like lengths go together, to save padding; the jitter mixes neighbours anew each epoch.
        jittered = self.batches.lengths[examples] * random.uniform(0.95, 1.05, len(examples))
        groups = np.array_split(examples[np.argsort(jittered)], self.n_batches)
        return [groups[index] for index in random.permutation(len(groups))]
