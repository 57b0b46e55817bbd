from collections import Counter

import pandas as pd
import pytest

from intentinf.data.config import EventsConfig, WahSimConfig
from intentinf.data.loading import load_sequences, sequences_from_frame
from intentinf.reporting.description import (
    describe,
    describe_dataset,
    split_counts,
    telling_actions,
)


@pytest.fixture
def sequences():
    rows = [
        ("train", "tea", ["go", "boil", "boil"]),
        ("train", "tea", ["go", "boil"]),
        ("train", "toast", ["go", "slice"]),
        ("train", "toast", ["go"]),
        ("test", "tea", ["go", "boil"]),
        ("test", "toast", ["butter", "butter", "boil"]),
        ("test", "", ["go", "go"]),
    ]
    return sequences_from_frame(pd.DataFrame(rows, columns=["split", "goal", "actions"]))


def test_split_counts(sequences):
    assert split_counts(sequences).to_numpy().tolist() == [
        ["train", "tea", 2, 5],
        ["train", "toast", 2, 3],
        ["test", "tea", 1, 2],
        ["test", "toast", 1, 3],
        ["unlabelled", "", 1, 2],
    ]


def test_telling_actions_are_chosen_on_training_data(sequences):
    table = telling_actions(sequences)
    assert dict(zip(table["action"], table["tells"], strict=True)) == {
        "boil": "tea",
        "slice": "toast",
    }


def test_telling_actions_are_counted_in_every_split(by_id):
    sequences = load_sequences(WahSimConfig())
    rows = zip(sequences.table.itertuples(), by_id(sequences).values(), strict=True)
    counts = Counter((action, row.split, row.intention) for row, steps in rows for action in steps)
    table = telling_actions(sequences)
    keys = table[["action", "split", "intention"]].itertuples(index=False, name=None)
    assert len(table) == 9 * 9
    assert table["count"].tolist() == [counts[key] for key in keys]


def test_the_description(sequences):
    lines = [" ".join(line.split()) for line in describe(sequences).splitlines()]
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
