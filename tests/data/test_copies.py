import numpy as np
import pandas as pd
import pytest

import intentinf
from intentinf.data.config import EventsConfig, KeyboardMouseSimConfig
from intentinf.data.copies import originals
from intentinf.data.folds import deal_folds
from intentinf.data.loading import load_sequences, sequences_from_frame

N = 120


def noise(seed=0, length=12, times=2, **columns):
    """Sessions that say nothing of their labels, each under several ids."""
    random = np.random.default_rng(seed)
    actions = random.choice(list("abcdef"), (N, length)).tolist()
    return pd.DataFrame(
        {"goal": ["x", "y"] * (N // 2) * times, "actions": actions * times, **columns}
    )


@pytest.mark.parametrize("times", [2, 3])
def test_each_copy_is_traced_to_its_first(times):
    sequences = sequences_from_frame(noise(times=times))
    assert originals(sequences).tolist() == list(range(N)) * times


def test_short_sequences_and_routines_match_by_chance():
    routine = pd.DataFrame(
        {"goal": list("xy") * 10, "actions": [list("abcdefgh"), list("hgfedcba")] * 10}
    )
    data_sets = [
        *(sequences_from_frame(log) for log in (noise(length=3, times=1), routine)),
        load_sequences(KeyboardMouseSimConfig()),
    ]
    for sequences in data_sets:
        assert len({each.tobytes() for each in sequences.actions}) < len(sequences)
        assert originals(sequences).tolist() == list(range(len(sequences)))


USERS = {
    "none": "",
    "the same": [n % 20 for n in range(2 * N)],
    "a second account": [n % 20 + 20 * (n // N) for n in range(2 * N)],
    "anyone": np.random.default_rng(0).integers(20, size=2 * N),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("users", USERS)
def test_copies_stay_in_one_split_and_one_fold(users, seed):
    sequences = sequences_from_frame(noise(seed, user=USERS[users]), EventsConfig(seed=seed))
    table = sequences.table.assign(
        fold=deal_folds(sequences, 4, seed), session=np.arange(2 * N) % N
    )
    assert 0.1 < (table["split"] == "test").mean() < 0.3
    assert table["fold"].value_counts().between(0.1 * 2 * N, 0.4 * 2 * N).all()
    for whole in ["session", *["user"] * (users in ("the same", "a second account"))]:
        assert (table.groupby(whole)[["split", "fold"]].nunique() == 1).all(axis=None)


@pytest.mark.parametrize("folds", [4, 1])
def test_noise_under_two_ids_scores_as_noise_and_is_never_decided(folds):
    split = ["train"] * (N + N // 2) + ["val"] * (N // 2)
    model = intentinf.fit(noise(split=split), model="ngram", trainer={"folds": folds})
    assert model.validation_score > np.log(2) - 0.03
    assert model.track(error_rate=0.2).belief.no_decision_reason
