"""Every training sequence scored by a model that never saw its fold of users."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from intentinf.bayes.evidence import Evidence
from intentinf.data.config import MIN_TRAINING_SEQUENCES
from intentinf.data.folds import by_user, deal_folds, with_copies
from intentinf.data.ragged import Ragged
from intentinf.data.sequences import TRAIN, Sequences
from intentinf.errors import InputError
from intentinf.evaluation.baselines import baseline_probabilities
from intentinf.training.config import Recipe
from intentinf.training.examples import derive_seed
from intentinf.training.fitting import fit_sequences

SPLIT = "cross_validation"

logger = logging.getLogger(__name__)


def out_of_fold(
    sequences: Sequences, recipe: Recipe, folds: int | str, baselines: bool
) -> tuple[Evidence, dict[str, Ragged]]:
    """The folds' evidence and baselines, joined. The data set's test splits are not touched."""
    found, rivals = [], []
    for number, fold in enumerate(by_fold(sequences, folds, recipe.seed), start=1):
        logger.info("Cross-validation: fold %d.", number)
        found.append(fit_sequences(fold, recipe).evidence(fold.take(~fold.is_training)))
        rivals.append(baseline_probabilities(fold, recipe.seed) if baselines else {})
    priors = np.concatenate(
        [np.tile(np.asarray(each.prior), (len(each.table), 1)) for each in found]
    )
    return (
        replace(Evidence.join(found), prior=priors),
        {name: Ragged.join([rival[name] for rival in rivals]) for name in rivals[0]},
    )


def by_fold(sequences: Sequences, n_folds: int | str, seed: int) -> Iterator[Sequences]:
    """The training sequences once per fold, with that fold to be predicted."""
    training, folds = sequences.take(sequences.is_training), user_folds(sequences, n_folds, seed)
    for fold in np.unique(folds):
        yield training.assign(split=np.where(folds == fold, SPLIT, TRAIN))


def user_folds(sequences: Sequences, n_folds: int | str, seed: int) -> np.ndarray:
    """The fold of each training sequence. `n_folds` may be "each", for a fold per user."""
    training = sequences.take(sequences.is_training)
    users = training.table["user"]
    if not isinstance(n_folds, str):
        folds = deal_folds(training, n_folds, derive_seed(seed, SPLIT))
    elif (users == "").any() or users.nunique() < 2 or training.virtual_users:
        raise InputError(
            "user_folds=each needs two or more users, and one for every training sequence; "
            "set dataset.user_column, or give a number of folds."
        )
    else:
        folds = with_copies(by_user(users), training)
    counts = pd.crosstab(folds, training.labels).to_numpy()
    left = (counts.sum(axis=0) - counts).min(axis=0)
    if left.min() < MIN_TRAINING_SEQUENCES:
        raise InputError(
            f"Without one fold, {sequences.intentions[left.argmin()]!r} has fewer than "
            f"{MIN_TRAINING_SEQUENCES} training sequences; use other user_folds, or record more."
        )
    return folds
