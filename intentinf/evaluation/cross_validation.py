"""Every training sequence scored by a model that never saw its fold of users."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from intentinf.bayes.evidence import Evidence
from intentinf.data.config import MIN_TRAINING_SEQUENCES
from intentinf.data.corpus import TRAIN, Corpus
from intentinf.data.folds import deal_folds
from intentinf.data.ragged import Ragged
from intentinf.errors import InputError
from intentinf.evaluation.baselines import baseline_probabilities
from intentinf.training.config import Recipe
from intentinf.training.fitting import fit_corpus
from intentinf.training.study import derive_seed

SPLIT = "cross_validation"

log = logging.getLogger(__name__)


def cross_validate(
    corpus: Corpus, recipe: Recipe, folds: int, baselines: bool
) -> tuple[Evidence, dict[str, Ragged]]:
    """The folds' evidence and baselines, joined. The corpus's test splits are not touched."""
    found, rivals = [], []
    for number, fold in enumerate(fold_corpora(corpus, folds, recipe.seed), start=1):
        log.info("Cross-validation: fold %d.", number)
        found.append(fit_corpus(fold, recipe).evidence(fold.take(~fold.is_training)))
        rivals.append(baseline_probabilities(fold, recipe.seed) if baselines else {})
    steps = {
        field: Ragged.join([getattr(evidence, field) for evidence in found])
        for field in ("log_p", "calibrated", "actions")
    }
    sequences = pd.concat([evidence.sequences for evidence in found], ignore_index=True)
    return (
        replace(found[0], sequences=sequences, **steps),  # type: ignore[arg-type]
        {name: Ragged.join([rival[name] for rival in rivals]) for name in rivals[0]},
    )


def fold_corpora(corpus: Corpus, n_folds: int, seed: int) -> Iterator[Corpus]:
    """The training sequences once per fold, with that fold to be predicted."""
    training = corpus.take(corpus.is_training)
    folds = deal_folds(training, n_folds, derive_seed(seed, SPLIT))
    for fold in np.unique(folds):
        left = np.bincount(training.labels[folds != fold], minlength=len(corpus.intentions))
        if left.min() < MIN_TRAINING_SEQUENCES:
            raise InputError(
                f"Without one fold, {corpus.intentions[left.argmin()]!r} has fewer than "
                f"{MIN_TRAINING_SEQUENCES} training sequences; use more folds, or record more."
            )
        split = np.where(folds == fold, SPLIT, TRAIN)
        yield replace(training, sequences=training.sequences.assign(split=split))
