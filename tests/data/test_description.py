from collections import Counter

import pandas as pd
import pytest

from intentinf.data.config import EventsConfig, WahSimConfig
from intentinf.data.description import describe, describe_dataset, split_counts, telling_actions
from intentinf.data.loading import corpus_from_frame, load_corpus


@pytest.fixture
def corpus():
    rows = [
        ("train", "tea", ["go", "boil", "boil"]),
        ("train", "tea", ["go", "boil"]),
        ("train", "toast", ["go", "slice"]),
        ("train", "toast", ["go"]),
        ("test", "tea", ["go", "boil"]),
        ("test", "toast", ["butter", "butter", "boil"]),
        ("test", "", ["go", "go"]),
    ]
    return corpus_from_frame(pd.DataFrame(rows, columns=["split", "goal", "actions"]))


def test_split_counts(corpus):
    assert split_counts(corpus).to_numpy().tolist() == [
        ["train", "tea", 2, 5],
        ["train", "toast", 2, 3],
        ["test", "tea", 1, 2],
        ["test", "toast", 1, 3],
        ["unlabelled", "", 1, 2],
    ]


def test_telling_actions_are_chosen_on_training_data(corpus):
    table = telling_actions(corpus)
    assert dict(zip(table["action"], table["tells"], strict=True)) == {
        "boil": "tea",
        "slice": "toast",
    }


def test_telling_actions_are_counted_in_every_split(by_id):
    corpus = load_corpus(WahSimConfig())
    rows = zip(corpus.sequences.itertuples(), by_id(corpus).values(), strict=True)
    counts = Counter((action, row.split, row.intention) for row, steps in rows for action in steps)
    table = telling_actions(corpus)
    keys = table[["action", "split", "intention"]].itertuples(index=False, name=None)
    assert len(table) == 9 * 9
    assert table["count"].tolist() == [counts[key] for key in keys]


def test_the_description(corpus):
    lines = [" ".join(line.split()) for line in describe(corpus).splitlines()]
    for expected in (
        "events: 7 sequences, 15 events, 4 distinct actions, 2 intentions, 0 users",
        "tea 2 1 0",
        "train 1 2 3",
        "toast: slice 50% 0%",
        "Actions unseen in training: 1: 'butter'",
        "Test sequences that also occur in training: 1 of 3",
    ):
        assert expected in lines
    assert "intention = 'goal'" in lines[1]


def test_simulated_data_is_called_so():
    assert "wah_sim (simulated)" in describe_dataset(WahSimConfig())


def test_a_log_that_cannot_be_trained_on_is_still_described(tmp_path):
    (tmp_path / "log.csv").write_text("case,goal,action\n1,\x1b[2Jtea,a\n")
    text = describe_dataset(EventsConfig(path=str(tmp_path / "log.csv")))
    assert "1 sequence," in text
    assert "at least two intentions" in text
    assert "\x1b" not in text
