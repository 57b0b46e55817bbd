"""Logs that invite a wrong reading get the right one, or a stop that names the way out."""

import json

import pandas as pd
import pytest

from intentinf.data.config import EventsConfig
from intentinf.data.loading import load_sequences, sequences_from_frame
from intentinf.errors import InputError
from intentinf.reporting.description import describe_dataset

DOUBTFUL = {
    "a duration": ("time", ["812", "95", "430"]),
    "a duration in nanoseconds": ("time", ["8120000000", "1950000000", "4300000000"]),
    "a rank": ("position", ["7", "1", "3"]),
    "minutes that wrap": ("timestamp", ["59:58.1", "59:59.4", "00:01.2"]),
    "no am or pm": ("time", ["11:59:00", "12:30:00", "1:00:00"]),
    "a date, and no am or pm": ("timestamp", [f"2024-03-01 {h}:30" for h in ("11", "12", "01")]),
    "dotted steps": ("step", ["1.9", "1.10", "1.11"]),
    "a slip in a date": ("date", ["2024-03-01", "2024-03-01", "2023-03-01"]),
}


def saved(frame, suffix):
    if suffix == "parquet":
        return frame.to_parquet()
    return frame.to_csv(index=False) if suffix == "csv" else frame.to_json(orient="records")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json"])
@pytest.mark.parametrize(("column", "values"), DOUBTFUL.values(), ids=DOUBTFUL)
def test_a_doubtful_column_never_reorders_a_file(column, values, suffix, read, refusal, by_id):
    log = saved(pd.DataFrame({"case": "s", column: values, "action": list("abc")}), suffix)
    message = refusal(log, f"log.{suffix}")
    assert "dataset.order_column=''" in message
    assert f"dataset.order_column={column} " in message
    assert by_id(read(log, f"log.{suffix}", order_column="")) == {"s": list("abc")}


@pytest.mark.parametrize(
    "values", [[812, 95, 430], [8.5, 0.9, 4.3], pd.to_timedelta([812, 95, 430], unit="s")], ids=str
)
def test_typed_durations_sort_only_when_named(values, by_id):
    frame = pd.DataFrame({"case": "s", "time": values, "action": list("cab")})
    with pytest.raises(InputError, match="neither a step number"):
        sequences_from_frame(frame, for_training=False)
    sequences = sequences_from_frame(frame, EventsConfig(order_column="time"), for_training=False)
    assert by_id(sequences) == {"s": list("abc")}


def test_seconds_since_1970_are_a_date_and_time(read, by_id):
    sequences = read("case,time,action\ns,1700000009,b\ns,1700000002,a\n")
    assert by_id(sequences) == {"s": ["a", "b"]}
    assert sequences.notes == ("Sorted by 'time', which changed the order of 1 sequence.",)


def test_one_slip_among_equal_times_reverses_no_other_sequence(read, by_id):
    rows = [(name, "2024-03-01 09:00", action) for name in "abc" for action in "xyz"]
    rows[-1] = ("c", "2023-03-01 09:00", "z")
    found = by_id(read(saved(pd.DataFrame(rows, columns=["case", "time", "action"]), "csv")))
    assert found["a"] == found["b"] == list("xyz")


@pytest.mark.parametrize("inner", ["timestamp", "ts"])
def test_a_sessions_time_does_not_hide_those_of_its_events(inner, read, by_id):
    events = [{"id": 1, "action": "b", inner: 2}, {"id": 2, "action": "a", inner: 1}]
    sequences = read(json.dumps({"id": "s", "timestamp": 0, "events": events}), "log.jsonl")
    assert by_id(sequences) == {"s": ["a", "b"]}


def test_two_lists_of_events_are_a_choice(read, refusal, by_id):
    log = json.dumps({"id": "s", "events": [{"action": "a"}], "steps": [{"action": "b"}]})
    assert "dataset.records" in refusal(log, "log.json")
    assert by_id(read(log, "log.json", records="events")) == {"s": ["a"]}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json"])
def test_objects_are_no_actions(suffix, refusal):
    turns = [{"act": "boil", "time": 0}, {"act": "pour", "time": 1}]
    log = saved(pd.DataFrame({"id": [0, 1], "turns": [turns, turns]}), suffix)
    assert "act" in refusal(log, f"log.{suffix}", action_column="turns").replace("action", "")


def test_a_list_of_objects_is_read_once_it_is_named(read, by_id):
    log = json.dumps([{"id": 0, "turns": [{"act": "boil"}, {"act": "pour"}]}])
    sequences = read(log, "log.json", records="turns", action_column="act")
    assert by_id(sequences) == {"0": ["boil", "pour"]}


@pytest.mark.parametrize(
    ("classifiers", "actions"),
    [
        ("", ["apply", "check"]),
        ('<classifier keys="\'the kind\' Action"/><classifier keys="Action"/>', ["k new", "k new"]),
    ],
)
def test_xes_names_its_own_actions(classifiers, actions, read, by_id):
    def event(name):
        values = {"concept:name": name, "Action": "new", "the kind": "k"}
        return "".join(f'<string key="{key}" value="{value}"/>' for key, value in values.items())

    events = "".join(f"<event>{event(name)}</event>" for name in ("apply", "check"))
    sequences = read(f"<log>{classifiers}<trace>{events}</trace></log>", "log.xes")
    assert list(by_id(sequences).values()) == [actions]


def test_starts_and_completions_are_pointed_out_with_a_way_to_keep_one(read, refusal, by_id):
    log = "case,action,lifecycle:transition\n1,a,start\n1,b,START\n1,b,Complete\n1,a,complete\n"
    (note,) = read(log).notes
    assert "dataset.keep={lifecycle_transition:complete}" in note
    assert by_id(read(log, keep={"lifecycle_transition": "complete"})) == {"1": ["b", "a"]}
    assert "no row has 'done'" in refusal(log, keep={"lifecycle_transition": "done"})
    assert "no column 'phase'" in refusal(log, keep={"phase": "complete"})


def test_ids_that_are_in_several_files_are_joined_on_request_only(tmp_path, by_id):
    for month, action in (("01", "a"), ("06", "b")):
        (tmp_path / f"{month}.csv").write_text(
            f"case,timestamp,action\n1,2024-{month}-05T09:00,{action}\n"
        )

    def read(**options):
        return by_id(
            load_sequences(EventsConfig(path=str(tmp_path), **options), for_training=False)
        )

    with pytest.raises(InputError, match=r"\[file,case\].*dataset\.join_files=true"):
        read()
    assert read(sequence_column=["file", "case"]) == {"01/1": ["a"], "06/1": ["b"]}
    assert read(join_files=True) == {"1": ["a", "b"]}


@pytest.mark.parametrize("word", ["order", "key", "start", "task"])
def test_a_row_with_a_known_word_is_not_taken_for_the_header(word, read, refusal, by_id):
    log = f"clip,dish,verb\nc1,tea,boil\nc2,toast,{word}\nc2,toast,slice\n"
    assert "among 'clip', 'dish', 'verb'" in refusal(log)
    sequences = read(log, sequence_column="clip", action_column="verb")
    assert by_id(sequences) == {"c1": ["boil"], "c2": [word, "slice"]}


@pytest.mark.parametrize(
    ("log", "offered"),
    [("idle\nidle\nboil\nidle\n", "idle"), ("1,10,begin\n11,50,cut\n", "begin")],
)
def test_a_file_without_a_header_is_called_so(log, offered, refusal):
    assert "has no header" in refusal(log)
    assert "has no header" in refusal(log, action_column=offered)


@pytest.mark.parametrize("column", ["player", "seat"])
def test_people_are_kept_apart_or_the_split_says_that_they_are_not(column):
    rows = [(f"p{n % 5}", "gh"[n % 2], n, ["x", "y"]) for n in range(40)]
    sequences = sequences_from_frame(
        pd.DataFrame(rows, columns=[column, "goal", "serial", "actions"])
    )
    if column == "player":
        assert (sequences.table.groupby("user")["split"].nunique() == 1).all()
        assert sequences.table["user"].nunique() == 5
    else:
        assert "by sequence" in sequences.notes[0]
        assert "could be people: 'seat';" in sequences.notes[0]


def test_a_log_that_cannot_be_split_is_not_described_as_test_data(tmp_path):
    (tmp_path / "log.csv").write_text("id,goal,action\n1,tea,a\n2,tea,b\n3,soup,a\n4,,a\n")
    text = describe_dataset(EventsConfig(path=str(tmp_path / "log.csv")))
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert {"Sequences labelled unlabelled", "tea 2 0", "(all) 3 1"} <= set(lines)


@pytest.mark.parametrize(
    "labels", [[str(n) for n in range(12)], ["-1", "0.5", "2", "10"], ["10", "9", "a"]], ids=str
)
def test_intentions_that_are_all_numbers_sort_by_value(labels):
    frame = pd.DataFrame({"goal": labels[::-1], "actions": "a;b"})
    assert sequences_from_frame(frame, for_training=False).intentions == tuple(labels)
