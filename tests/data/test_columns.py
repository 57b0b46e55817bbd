"""What the columns of a log mean."""

import numpy as np
import pandas as pd
import pytest

from intentinf.data import limits
from intentinf.data.config import EventsConfig
from intentinf.data.loading import sequences_from_frame
from intentinf.errors import InputError


def test_canonical_names_win(read, by_id):
    text = "session,sequence_id,label,intention,timestamp,step,event,action\n"
    sequences = read(text + "x,1,l,tea,1,2,e,b\nx,1,l,tea,2,1,e,a\n")
    assert by_id(sequences) == {"1": ["a", "b"]}
    assert sequences.intentions == ("tea",)
    assert sequences.table.loc[0, "label"] == "l"


@pytest.mark.parametrize(
    ("header", "key"),
    [
        ("case,activity,event", "action_column"),
        ("case,action,action", "action_column"),
        ("case,session,action", "sequence_column"),
        ("goal,label,action", "intention_column"),
        ("case,what,when", "action_column"),
        ("visit,when,action", "sequence_column"),
    ],
)
def test_a_tie_or_a_missing_column_names_the_override(header, key, refusal):
    assert f"dataset.{key}" in refusal(f"{header}\n1,2,3\n")


def test_overrides_ignore_case_and_free_a_tie(read, refusal, by_id):
    text = "title\nVisit No;Activity;Event\n1;tea;boil\n"
    sequences = read(text, sequence_column="visit_no", intention_column="activity")
    assert (by_id(sequences), sequences.intentions) == ({"1": ["boil"]}, ("tea",))
    assert "no column 'verb'" in refusal(text, action_column="verb")


def test_an_action_of_several_columns(read, by_id):
    text = "case,verb,object\n1,open,fridge\n1,wait,\n"
    assert by_id(read(text, action_column=["verb", "object"])) == {"1": ["open fridge", "wait"]}


def test_a_joined_id_neither_merges_nor_splits_sequences(refusal):
    options = {"sequence_column": ["day", "run"]}
    assert "row 3: two sequences" in refusal("day,run,action\n1/2,3,a\n1,2/3,b\n", **options)
    assert "row 3: no sequence id" in refusal("day,run,action\n1,3,a\n,3,b\n", **options)


def test_trial_numbers_that_repeat_between_users(read, refusal, by_id):
    text = "participant,trial,action\nA,1,a\nB,1,b\n"
    assert "row 3: sequence '1' has two users" in refusal(text)
    sequences = read(text, sequence_column=["participant", "trial"])
    assert by_id(sequences) == {"A/1": ["a"], "B/1": ["b"]}
    assert sequences.table["user"].tolist() == ["A", "B"]


def test_a_label_may_stand_once_but_not_change(read, refusal):
    assert read("case,goal,action\n1,,a\n1,tea,b\n").table["intention"].tolist() == ["tea"]
    message = refusal("case,goal,action\n1,tea,a\n1,soup,b\n")
    assert "row 3: sequence '1' has two intentions" in message


def test_ids_stay_text_and_sort_naturally(read):
    sequences = read("case,action\ns10,a\n7,a\ns9,a\n007,a\nNA,a\n")
    assert sequences.table["sequence_id"].tolist() == ["007", "7", "NA", "s9", "s10"]


def test_case_of_actions(read):
    text = "case,action\n1,Open\n1,open\n1,open\n1,a\n1,A\n"
    sequences = read(text)
    assert set(sequences.action_names) == {"open", "a", "A"}
    assert any("only in case" in note for note in sequences.notes)
    assert len(read(text, case_sensitive=True).action_names) == 4


def test_own_columns_are_kept_and_never_overwrite_ours(read):
    text = "case,goal,action,Probability,fraction,condition,x,nothing\n"
    table = read(text + "1,tea,a,0.5,1,,3,\n1,tea,b,0.5,1,007,4,\n").table
    own = table.iloc[0, 4:].to_dict()
    assert own == {"own_Probability": "0.5", "own_fraction": "1", "condition": "007"}


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        (["open door", "NA"], {}),
        (np.array(["open door", "NA"]), {}),
        ('["open door", "NA"]', {}),
        ("['open door', 'NA']", {}),
        ("['open door' 'NA']", {}),
        ("('open door', 'NA')", {}),
        ("[open door, NA]", {}),
        ("open door, NA", {}),
        ("open door;NA;", {}),
        ("open door -> NA", {}),
        ("open door/NA", {"action_separator": "/"}),
    ],
    ids=str,
)
def test_a_row_for_each_sequence(cell, options, by_id):
    frame = pd.DataFrame({"actions": [cell, cell], "goal": ["tea", "soup"], "date": "someday"})
    sequences = sequences_from_frame(frame, EventsConfig(**options), for_training=False)
    assert by_id(sequences) == {"1": ["open door", "NA"], "2": ["open door", "NA"]}
    assert sequences.table["intention"].tolist() == ["tea", "soup"]


def test_unclear_or_broken_lists(read, refusal, by_id):
    assert "dataset.action_separator" in refusal("id,actions\n1,a b  c\n")
    assert by_id(read("id,actions\n1,a b  c\n", action_separator=" ")) == {"1": ["a", "b", "c"]}
    assert "row 3: no actions" in refusal("id\tactions\n1\t['a']\n2\t[]\n")
    assert "row 3: no action" in refusal("id,actions\n1,a;b\n2,a;;b\n")
    assert "not a whole list" in refusal("id\tactions\n1\t['a', ..., 'b']\n")


def test_actions_in_brackets_are_not_lists(read, by_id):
    assert by_id(read("case,action\n1,[walk] <sofa>\n")) == {"1": ["[walk] <sofa>"]}


def test_a_lone_column_is_one_sequence_to_predict(read, by_id):
    assert by_id(read("action\nopen, slowly\nclose\n")) == {"1": ["open, slowly", "close"]}


def test_dataframes_of_any_dtype(by_id):
    frame = pd.DataFrame(
        {
            "sequence_id": [1.0, 1.0, 2.0],
            "action": pd.Categorical([3, "b", 3]),
            "intention": [0, 0, None],
            "user": [7, "7", pd.NA],
            "month": pd.period_range("2024-01", periods=3, freq="Y"),
            "pose": [{"x": 1}, {"x": 2}, None],
            "image": [np.zeros((2, 2))] * 3,
        }
    ).set_index("sequence_id")
    before = frame.drop(columns="image").copy()
    sequences = sequences_from_frame(frame, for_training=False)
    assert by_id(sequences) == {"1": ["3", "b"], "2": ["3"]}
    assert sequences.table.to_numpy().tolist() == [
        ["1", "7", "test", "0"],
        ["2", "", "unlabelled", ""],
    ]
    assert frame.drop(columns="image").equals(before)


@pytest.mark.parametrize("frame", [pd.DataFrame(), pd.DataFrame({"action": []}), [["a"]]], ids=str)
def test_what_is_no_log_is_refused(frame):
    with pytest.raises(InputError):
        sequences_from_frame(frame, for_training=False)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"case": 1, "action": range(300)}, "different in every row"),
        ({"case": 1, "action": [0, *range(limits.MAX_ACTIONS + 1)]}, "more values than the limit"),
        ({"case": 1, "action": ["a"] * (limits.MAX_LENGTH + 1)}, "100,001 actions"),
        ({"case": range(1001), "goal": range(1001), "action": "a"}, "1,001 intentions"),
    ],
)
def test_limits(columns, words):
    with pytest.raises(InputError, match=words):
        sequences_from_frame(pd.DataFrame(columns), for_training=False)
