from dataclasses import replace

import numpy as np
import pytest

from intentinf.data.folds import deal_folds
from intentinf.training.config import Recipe, TrainerConfig
from intentinf.training.examples import TrainingSet
from tests.chains import simulate

SEQUENCES = simulate(n_train=60, n_test=0)


def changed(**columns):
    return replace(SEQUENCES, table=SEQUENCES.table.assign(**columns))


@pytest.mark.parametrize("seed", range(10))
def test_users_stay_whole_and_every_intention_is_spread(seed):
    random = np.random.default_rng(seed)
    sequences = changed(user=random.integers(random.integers(2, 30), size=60).astype(str))
    folds = sequences.table.assign(fold=deal_folds(sequences, 4, seed))
    assert (folds.groupby("user")["fold"].nunique() == 1).all()
    assert (folds.groupby("intention")["fold"].nunique() > 1).all()


@pytest.mark.parametrize("user", ["", "the only one"])
def test_without_several_users_sequences_are_dealt_evenly(user):
    folds = deal_folds(changed(user=user), 4, seed=0)
    assert np.bincount(folds * 3 + SEQUENCES.labels).tolist() == [5] * 12


def test_a_single_holdout_is_the_logs_own_validation_split():
    marked = np.arange(60) >= 48
    training = TrainingSet.of(
        changed(split=np.where(marked, "val", "train")), Recipe(trainer=TrainerConfig(folds=1))
    )
    assert training.held_out.tolist() == [marked.tolist()]
