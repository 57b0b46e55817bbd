import json

import numpy as np
import pandas as pd
import pytest

from intentinf.data.config import EventsConfig
from intentinf.data.loading import read_events
from intentinf.data.sequences_file import read_sequences, save_sequences, sequences_digest
from intentinf.errors import InputError
from intentinf.reporting.description import describe_dataset
from tests.chains import ACTIONS, recognised, rich_log

NAN = np.nan


def read(log, saved=None, **options):
    return read_events(log, options, for_training=False, saved=saved)


def small(**columns):
    return pd.DataFrame({"sequence_id": list("aaabb"), "action": list("xyzxy"), **columns})


@pytest.mark.parametrize("with_steps", [False, True])
@pytest.mark.parametrize(
    "times",
    [
        [0, 90, 150, 7, 67],
        np.array([0, 90, 150, 7, 67], dtype=np.uint8),
        1_700_000_000_000 + 1000 * np.array([0, 90, 150, 7, 67]),
        ["0,5", "90,5", "150,5", "7,5", "67,5"],
        ["1.000", "91.000", "151.000", "7.000", "67.000"],
        1.7e9 + np.array([0.1, 90.1, 150.1, 7.3, 67.3]),
        pd.to_datetime([0, 90, 150, 7, 67], unit="s", origin="2024-05-01 10:00"),
        pd.to_timedelta([0, 90, 150, 7, 67], unit="s"),
        [f"1.5.2024 {each}" for each in ("9:00:00", "9:01:30", "9:02:30", "9:00:07", "9:01:07")],
    ],
    ids=lambda times: str(times[1]),
)
def test_times_give_the_same_gaps_however_they_are_written(times, with_steps):
    log = small(timestamp=times, **({"step": [1, 2, 3, 1, 2]} if with_steps else {}))
    found = read(log.iloc[[3, 0, 2, 4, 1]])
    np.testing.assert_array_equal(found.steps["gap"], [NAN, 90, 60, NAN, 60])
    assert "gap" not in read(log, time_column="").steps


def test_a_row_without_a_time_has_no_gap_on_either_side():
    log = small(step=[1, 2, 3, 1, 2], time=["1", "NA", "5", "2", "9"])
    np.testing.assert_array_equal(read(log).steps["gap"], [NAN, NAN, NAN, NAN, 7])


@pytest.mark.parametrize(
    ("time", "cause"),
    [
        ([5, 2, 4, 3, 1], "runs backwards"),
        (["soon", "2", "3", "4", "5"], "'soon'"),
        (["1:00", "1:30", "2:00", "1:00", "1:10"], "hours or minutes"),
    ],
)
def test_a_column_that_holds_no_clear_times_is_passed_over_or_refused_if_named(time, cause):
    log = small(step=[1, 2, 3, 1, 2], time=time)
    found = read(log)
    assert "gap" not in found.steps
    assert "time" not in found.schema.columns
    assert cause in " ".join(found.notes)
    with pytest.raises(InputError, match=cause):
        read(log, time_column="time")


def test_a_models_time_column_is_read_whatever_later_rows_hold():
    saved = read(small(step=[1, 2, 3, 1, 2], time=[1, 2, 3, 4, 5])).schema
    found = read(small(step=[1, 2, 3, 1, 2], time=[1, 3, 2, 9, 1]), saved)
    np.testing.assert_array_equal(found.steps["gap"], [NAN, 2, NAN, NAN, NAN])


@pytest.mark.parametrize(
    "dwell",
    [
        [0.5, NAN, 1200, -3, np.inf],
        pd.to_timedelta([500, None, 1_200_000, -3000, None], unit="ms"),
        ["0.5", "", " 1200", "-3", "NA"],
        ["5,0E-01", "n/a", "1.200,0", "−3", "#DIV/0!"],
    ],
)
def test_features_are_numbers_or_categories_however_they_are_written(dwell):
    log = small(Dwell=dwell, target=["Pan", "pan ", "", "cup", None], unused=1)
    found = read(log, feature_columns=["dwell", "target"])
    np.testing.assert_array_equal(found.features["Dwell"], [0.5, NAN, 1200, -3, NAN])
    assert found.features["target"].astype(object).fillna("").tolist() == [
        "pan",
        "pan",
        "",
        "cup",
        "",
    ]
    assert found.schema.features == {"Dwell": "numeric", "target": "categorical"}
    assert found.unused == ("unused",)


def test_a_models_features_keep_their_names_and_kinds_and_may_be_absent():
    saved = read(small(key=list("1b2cd"), e1=1, e2=2), feature_columns=["key", "e*"]).schema
    found = read(small(KEY=[1, 2, 1, 2, 1], e2=3), saved)
    assert found.features.iloc[0].to_dict() == {"key": "1", "e2": 3}
    assert "goes without 'e1'" in " ".join(found.notes)


def test_a_feature_is_not_taken_for_the_time_or_the_intention():
    found = read(
        small(time=[5, 2, 4, 3, 1], target=list("ppqpq")), feature_columns=["time", "target"]
    )
    assert list(found.schema.columns) == ["sequence", "action"]
    assert found.features["time"].tolist() == [5, 2, 4, 3, 1]


def test_a_models_times_may_be_missing_where_they_ordered_its_log():
    saved = read(small(timestamp=[1, 2, 3, 4, 5])).schema
    found = read(small(timestamp=[None, 2, 5, None, None]), saved)
    np.testing.assert_array_equal(found.steps["gap"], [NAN, NAN, 3, NAN, NAN])
    assert read(small(timestamp=None), saved).steps["gap"].isna().all()
    with pytest.raises(InputError, match="runs backwards"):
        read(small(timestamp=[None, 5, 2, None, None]), saved)


def test_a_row_of_actions_shares_its_features_among_them():
    log = pd.DataFrame({"id": ["b", "a"], "actions": ["x,y", "z"], "age": [30, 40]})
    assert read(log, feature_columns="age").features["age"].tolist() == [40, 30, 30]


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ("intention", "answer itself"),
        ("timestamp", "only the gaps"),
        ("day", "holds dates"),
        ("month", "holds dates"),
        ("wordy", "position 0 .*'missing'"),
        ("start", "holds dates"),
        ("typo", r"position 7: '1O'"),
        ("dwel", "no column 'dwel'"),
    ],
)
def test_what_can_be_no_feature_is_refused(feature, message):
    log = rich_log(6).assign(day="2024-05-01", typo="10", start=1.7e9)
    log = log.assign(month="5 March 2024", wordy=[n if n % 3 else "missing" for n in log.index])
    log.loc[7, "typo"] = "1O"
    with pytest.raises(InputError, match=message):
        read(log, feature_columns=[feature])


def dense(sequences):
    steps, actions, chances = sequences.alternatives.listed()
    table = np.zeros((len(sequences.steps), len(sequences.action_names)))
    table[steps, actions] = chances
    return table


@pytest.mark.parametrize("shape", ["columns", "dictionaries", "text", "jsonl"])
def test_probabilities_are_read_from_columns_or_objects(shape, tmp_path):
    log = recognised(rich_log(9))
    chances = log.filter(like="p:").set_axis(ACTIONS, axis=1)
    objects = log[["sequence_id"]].assign(seen=chances.to_dict("records"))
    objects.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    given = {
        "columns": log.iloc[:, ::-1],
        "dictionaries": objects,
        "text": objects.assign(seen=objects["seen"].map(json.dumps)),
        "jsonl": tmp_path / "log.jsonl",
    }
    where = {"probability_prefix": "P:"} if shape == "columns" else {"probability_column": "seen"}
    found = read(given[shape], **where)
    np.testing.assert_allclose(dense(found), chances, atol=1e-6)
    assert found.steps["action"].tolist() == chances.idxmax(axis=1).tolist()
    np.testing.assert_allclose(dense(read(given[shape], found.schema)), chances, atol=1e-6)


@pytest.mark.parametrize("row", [[70, 30], [-0.2, 1.1], [0, 0], [NAN, NAN]])
def test_what_is_no_distribution_is_refused_by_its_row(row):
    log = pd.DataFrame([[0.5, 0.5], row], columns=["p:a", "p:b"]).assign(sequence_id="s")
    with pytest.raises(InputError, match="position 1: the probabilities must"):
        read(log, probability_prefix="p:")


def test_saved_sequences_keep_their_times_features_and_probabilities(tmp_path):
    log = rich_log(9)
    log = log.join(recognised(log).filter(like="p:"))
    options = {"feature_columns": ["dwell", "target"], "probability_prefix": "p:"}
    sequences = read(log, **options)
    save_sequences(sequences, tmp_path / "data.npz")
    again = read_sequences(tmp_path / "data.npz")
    pd.testing.assert_frame_equal(again.steps, sequences.steps)
    np.testing.assert_array_equal(dense(again), dense(sequences))
    changed = [log.assign(**{name: log[name] * 0.9}) for name in ("timestamp", "dwell", "p:mix")]
    digests = [sequences_digest(read(each, **options)) for each in (log, *changed)]
    assert len(set(digests)) == 4
    assert sequences_digest(again) == digests[0]


def test_describe_lists_unused_columns_and_those_that_give_the_label_away(tmp_path):
    log = rich_log(60)
    number = log["sequence_id"].str[1:].astype(int)
    log = log.assign(
        clip=log["intention"] + log["sequence_id"], price=100 * (number % 3) + number, lot=number
    )
    log.to_csv(tmp_path / "log.csv", index=False)
    text = describe_dataset(EventsConfig(path=str(tmp_path / "log.csv"), feature_columns=["price"]))
    assert "Unused columns: 'dwell', 'target', 'clip', 'lot';" in text
    assert "alone give the intention away: 'price', 'clip'." in text
