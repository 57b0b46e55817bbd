"""What the networks learn from: the folds that all jobs agree on, and the LightningDataModule."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset, Sampler

from intentinf.data.copies import copies_of
from intentinf.data.folds import deal_folds
from intentinf.data.limits import check_logits
from intentinf.data.sequences import VALIDATION, Sequences, Vocabulary
from intentinf.networks.dropout import N_LOTS
from intentinf.recognition.cues import Cues
from intentinf.recognition.switching import Switching
from intentinf.training.config import Recipe
from intentinf.training.pieces import Batch, Costs, Packer, Pick

_HOLDOUT_FOLDS = 5  # a single holdout is a fifth of the data
_STEPS_PER_ROUND, _FEWEST_BATCHES = 20_000, 8  # for one network, where an epoch has several rounds

# The intentions of jobs that train together. None is the job of the network that all share.
Cohort = tuple[str | None, ...]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The training sequences, encoded, and which of them each fold's networks must not see."""

    vocabulary: Vocabulary
    cues: Cues
    sequences: Sequences
    held_out: np.ndarray  # folds × sequences; a sequence is held out of one fold at most
    switching: Switching | None = None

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
        training = vocabulary.encode(training)
        switching = Switching.of_pieces(training, cues) if training.is_cut_at_labels else None
        return cls(vocabulary, cues, cues.encode(training), held_out, switching)

    def own(self, intention: str | None) -> np.ndarray:
        """Which sequences that intention's job learns from."""
        return (self.sequences.table["intention"] == intention).to_numpy() | (intention is None)

    def among(self, intentions: tuple[Any, ...]) -> Self:
        kept = self.sequences.table["intention"].isin(intentions).to_numpy()
        own = np.isin(self.sequences.intentions, intentions)
        return replace(
            self,
            sequences=self.sequences.among(intentions),
            held_out=self.held_out[:, kept],
            switching=self.switching and self.switching.among(own),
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


class Dealer:
    """One job's examples. What it deals depends on the job and the round, and on nothing else.

    A round is what lies between two validations: an epoch, or on a large log a part of one.
    """

    def __init__(
        self,
        job: int,
        held_out: np.ndarray,
        is_own: np.ndarray,
        packer: Packer,
        size: int,
        seed: int,
    ) -> None:
        self.job, self.packer, self.seed = job, packer, seed
        self.examples = [np.flatnonzero((is_own & ~fold)[packer.owners]) for fold in held_out]
        self.n_batches = -(-max(map(len, self.examples)) // size)
        n_targets = (is_own & ~held_out) @ packer.tokens.lengths
        self.targets_per_batch = float(n_targets.sum() / self.n_batches)
        most = min(n_targets.max() // _STEPS_PER_ROUND, self.n_batches // _FEWEST_BATCHES)
        self.n_rounds = max(1, int(most)) if held_out[:, is_own].any() else 1
        random = np.random.default_rng(seed)
        watched = (random.permutation(np.flatnonzero(is_own & fold)) for fold in held_out)
        self.held_out = self._picks([each[:: self.n_rounds] for each in watched], random)
        self._epoch = lru_cache(maxsize=1)(self._deal_epoch)

    def __len__(self) -> int:
        return -(-self.n_batches // self.n_rounds)

    def deal(self, round_: int) -> list[list[Pick]]:
        epoch, part = divmod(round_, self.n_rounds)
        return self._epoch(epoch)[part :: self.n_rounds]

    def _deal_epoch(self, epoch: int) -> list[list[Pick]]:
        random = np.random.default_rng(derive_seed(self.seed, epoch))
        groups = [
            np.array_split(self._shuffled(examples, random), self.n_batches)
            for examples in self.examples
        ]
        # The folds take their groups in one order, so that a batch's are of like length.
        return [
            self._picks([fold[index] for fold in groups], random)
            for index in random.permutation(self.n_batches)
        ]

    def _shuffled(self, examples: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if self.packer.by_prefix:
            return random.permutation(examples)
        # Like lengths go together, to save padding; the jitter mixes neighbours anew each epoch.
        jittered = self.packer.lengths[examples] * random.uniform(0.95, 1.05, len(examples))
        return examples[np.argsort(jittered)]

    def _picks(self, by_fold: list[np.ndarray], random: np.random.Generator) -> list[Pick]:
        return [
            Pick(self.job, fold, examples, random.integers(N_LOTS, size=len(examples)))
            for fold, examples in enumerate(by_fold)
        ]


class Examples(LightningDataModule):
    """Each batch has examples for every network of the jobs that are still learning."""

    def __init__(self, training: TrainingSet, recipe: Recipe, cohort: Cohort, costs: Costs) -> None:
        super().__init__()
        config, sequences = recipe.trainer, training.sequences
        packer = partial(Packer, sequences, training.cues, costs, len(cohort))
        self.costs, self.whole = costs, packer(by_prefix=False)
        self.packer = packer(by_prefix=True) if config.examples == "prefixes" else self.whole
        self.dealers = [
            Dealer(
                *(job, training.held_out, training.own(intention), self.packer),
                *(config.batch_size, derive_seed(recipe.seed, intention)),
            )
            for job, intention in enumerate(cohort)
        ]
        self.learning = list(range(len(cohort)))
        self.validates = bool(training.held_out.any())

    def train_dataloader(self) -> DataLoader:
        return _loader(partial(self.packer.pack, thinned=True), _Rounds(self))

    def val_dataloader(self) -> DataLoader:
        @lru_cache(maxsize=1)
        def held_out(jobs: tuple[int, ...]) -> Batch:
            picks = [pick for job in jobs for pick in self.dealers[job].held_out]
            return self.whole.pack(picks, thinned=False)

        return _loader(lambda _: held_out(tuple(self.learning)), range(1))

    def state_dict(self) -> dict[str, Any]:
        return {"learning": self.learning}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.learning = state_dict["learning"]


class _Rounds(Sampler[list[Pick]]):
    def __init__(self, examples: Examples) -> None:
        self.examples, self.round = examples, 0

    def set_epoch(self, epoch: int) -> None:
        self.round = epoch

    def __len__(self) -> int:
        return max(map(len, self.examples.dealers))

    def __iter__(self) -> Iterator[list[Pick]]:
        dealt = [self.examples.dealers[job].deal(self.round) for job in self.examples.learning]
        for index in range(len(self)):
            yield [pick for batches in dealt if index < len(batches) for pick in batches[index]]


class _Batches(Dataset):
    def __init__(self, pack: Callable[[Any], Batch]) -> None:
        self.pack = pack

    def __getitem__(self, picks: Any) -> Batch:
        return self.pack(picks)


def _loader(pack: Callable[[Any], Batch], sampler: Iterable[Any]) -> DataLoader:
    # With a generator of its own, it leaves alone the one that a user's network relies on.
    return DataLoader(_Batches(pack), None, sampler=sampler, generator=torch.Generator())
