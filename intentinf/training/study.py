"""What every job of a run agrees on before any of them starts."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from intentinf.data.copies import copies_of
from intentinf.data.corpus import VALIDATION, Corpus
from intentinf.data.folds import deal_folds
from intentinf.data.limits import check_logits
from intentinf.data.ragged import Ragged
from intentinf.data.vocabulary import Vocabulary
from intentinf.training.config import Recipe

WEIGHTS = "weights.safetensors"  # what a job leaves in its folder
_HOLDOUT_FOLDS = 5  # a single holdout is a fifth of the data


@dataclass(frozen=True, eq=False)
class Study:
    """The training sequences as tokens, and which of them each fold's networks must not see."""

    vocabulary: Vocabulary
    tokens: Ragged
    labels: np.ndarray
    held_out: np.ndarray  # folds × sequences; a sequence is held out of one fold at most

    @classmethod
    def of(cls, corpus: Corpus, recipe: Recipe) -> Self:
        training = corpus.take(corpus.is_training)
        vocabulary = Vocabulary.of_training(training)
        check_logits(corpus.actions.lengths.max(), len(vocabulary))
        held_out, labels = _hold_out(training, recipe), training.labels
        for fold in held_out:
            # No fold may be left without an example of an intention.
            fold &= np.isin(labels, labels[~fold])
        return cls(vocabulary, vocabulary.encode(training), labels, held_out)

    def among(self, intentions: list[int]) -> Self:
        """The sequences of these rising intentions, which are numbered anew."""
        kept = np.isin(self.labels, intentions)
        labels = np.searchsorted(intentions, self.labels[kept])
        return type(self)(self.vocabulary, self.tokens.take(kept), labels, self.held_out[:, kept])


def derive_seed(*parts: object) -> int:
    """A seed that depends on what the work is, and not on when or where it runs."""
    return zlib.crc32(repr(parts).encode())


def _hold_out(training: Corpus, recipe: Recipe) -> np.ndarray:
    seed, n_folds = derive_seed(recipe.seed, "folds"), recipe.trainer.folds
    if n_folds == 0:
        return np.zeros((1, len(training)), dtype=bool)
    if n_folds == 1:
        marked = np.array(training.sequences["split"] == VALIDATION)
        marked &= ~copies_of(training, ~marked)
        return (marked if marked.any() else deal_folds(training, _HOLDOUT_FOLDS, seed) == 0)[None]
    folds = deal_folds(training, n_folds, seed)
    return folds == np.unique(folds)[:, None]
