"""Every training sequence scored by a model that never saw its fold of users."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from intentinf.bayes.evidence import Evidence
from intentinf.data.config import MIN_TRAINING_SEQUENCES
from intentinf.data.corpus import TRAIN, Corpus
from intentinf.data.folds import by_user, deal_folds, with_copies
from intentinf.data.ragged import Ragged
from intentinf.errors import InputError
from intentinf.evaluation.baselines import baseline_probabilities
from intentinf.training.config import Recipe
from intentinf.training.fitting import fit_corpus
from intentinf.training.study import derive_seed

SPLIT = "cross_validation"

log = logging.getLogger(__name__)


def cross_validate(
    corpus: Corpus, recipe: Recipe, folds: int | str, baselines: bool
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
    priors = np.repeat([each.prior for each in found], [len(each.log_p) for each in found], axis=0)
    return (
        replace(found[0], sequences=sequences, prior=priors, trained_on=None, **steps),  # type: ignore[arg-type]
        {name: Ragged.join([rival[name] for rival in rivals]) for name in rivals[0]},
    )


def fold_corpora(corpus: Corpus, n_folds: int | str, seed: int) -> Iterator[Corpus]:
    """The training sequences once per fold, with that fold to be predicted."""
    training, folds = corpus.take(corpus.is_training), user_folds(corpus, n_folds, seed)
    for fold in np.unique(folds):
        yield training.assign(split=np.where(folds == fold, SPLIT, TRAIN))


def user_folds(corpus: Corpus, n_folds: int | str, seed: int) -> np.ndarray:
    """The fold of each training sequence. `n_folds` may be "each", for a fold per user."""
    training = corpus.take(corpus.is_training)
    users = training.sequences["user"]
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
            f"Without one fold, {corpus.intentions[left.argmin()]!r} has fewer than "
            f"{MIN_TRAINING_SEQUENCES} training sequences; use other user_folds, or record more."
        )
    return folds
