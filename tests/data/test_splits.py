import numpy as np
import pandas as pd
import pytest

from intentinf.data.config import EventsConfig
from intentinf.data.loading import sequences_from_frame
from intentinf.data.splits import split_name
from intentinf.errors import InputError


def sequences_of(intentions, options=None, for_training=True, **columns):
    frame = pd.DataFrame({"intention": list(intentions), **columns})
    frame["actions"] = [["a", "b"]] * len(frame)
    return sequences_from_frame(frame, EventsConfig(**options or {}), for_training=for_training)


def test_spellings():
    spellings = ["Training set", "TRAIN", "dev", "Validation", "testing", "held-out", "Test 2", "x"]
    names = ["train", "train", "val", "val", "test", "test", "test2", None]
    assert list(map(split_name, spellings)) == names


@pytest.mark.parametrize("seed", range(25))
def test_no_user_is_on_both_sides_and_every_intention_trains(seed):
    rng = np.random.default_rng(seed)
    intentions = [*rng.choice(list("abc"), 60), "rare", "rare"]
    users = rng.choice([*"123456789", ""], len(intentions))
    table = sequences_of(intentions, {"seed": seed}, user=users).table
    train, test = (table[table["split"] == split] for split in ("train", "test"))
    assert set(train["user"]) & set(test["user"]) <= {""}
    assert train["intention"].value_counts().reindex(set(intentions)).min() >= 2
    assert 0.1 < len(test) / len(table) < 0.35


@pytest.mark.parametrize("columns", [{}, {"user": "only one"}, {"split": "train"}, {"split": ""}])
def test_without_users_each_intention_gives_its_share(columns):
    table = sequences_of("a" * 50 + "b" * 10 + "c" * 3 + "dd", **columns).table
    tested = table.loc[table["split"] == "test", "intention"].value_counts()
    assert tested.to_dict() == {"a": 10, "b": 2, "c": 1}


def test_the_seed_decides_the_split():
    splits = [sequences_of("ab" * 20, {"seed": seed}).table["split"] for seed in (0, 0, 1)]
    assert splits[0].equals(splits[1])
    assert not splits[0].equals(splits[2])


def test_users_who_each_have_their_own_intention_cannot_be_split():
    with pytest.raises(InputError, match="user_column=''"):
        sequences_of("aaabbb", user=list("111222"))


def test_a_given_split_is_kept_even_when_none_is_asked_for():
    given = ["Training", "dev", "Testing"] * 2
    for fraction in (0, 0.5):
        sequences = sequences_of("aaabbb", {"test_fraction": fraction}, split=given)
        assert sequences.table["split"].tolist() == ["train", "val", "test"] * 2
    assert sequences_of("aaabbb", {"test_fraction": 0}).is_training.all()


def test_unlabelled_sequences_are_predicted_wherever_they_stand():
    sequences = sequences_of([*"aaabbb", "", None], split=["train"] * 7 + ["test"])
    assert sequences.table["split"].tolist() == ["train"] * 6 + ["unlabelled"] * 2
    assert sequences.labels.tolist() == [0, 0, 0, 1, 1, 1, -1, -1]


def test_prediction_makes_no_split_and_needs_no_second_intention():
    sequences = sequences_of(["a", ""], for_training=False)
    assert sequences.table["split"].tolist() == ["test", "unlabelled"]


@pytest.mark.parametrize(
    ("intentions", "columns", "words"),
    [
        ("aaA", {}, "at least two intentions, and found only 'a'"),
        ("aabbc", {}, "the intention 'c' .see sequence '5'"),
        ("aabbcc", {"split": ["train"] * 4 + ["test"] * 2}, "the intention 'c'"),
        ("aabb", {"split": ["train"] * 3 + ["trian"]}, "sequence '4' has the split 'trian'"),
        ("aabb", {"split": ["train"] * 3 + [""]}, "sequence '4' has the split ''"),
    ],
)
def test_what_cannot_be_trained_on(intentions, columns, words):
    with pytest.raises(InputError, match=words):
        sequences_of(intentions, **columns)


def test_keeping_some_intentions_sets_their_order_and_says_so():
    sequences = sequences_of("aabbc", {"intentions": ["B", "a"], "test_fraction": 0})
    assert sequences.intentions == ("b", "a")
    assert sequences.notes[-1] == "Left out 1 sequence of other intentions."


def test_an_event_id_mistaken_for_the_sequence_is_caught():
    frame = pd.DataFrame({"id": range(6), "goal": list("aaabbb"), "action": "x"})
    with pytest.raises(InputError, match="single action"):
        sequences_from_frame(frame)
