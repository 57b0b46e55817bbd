"""Times and features, from a log to an answer."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import intentinf
from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.data.loading import read_events
from intentinf.data.ragged import prefix_lengths
from intentinf.evaluation.scores import calibration_error, log_loss
from intentinf.recognition import tracker as tracking
from intentinf.recognition.serving import serve
from tests.chains import INTENTIONS, rich_log

BARE = ["sequence_id", "user", "intention", "action"]


def answers(model, log):
    sequences = read_events(log, {}, for_training=False, saved=model.schema)
    return model.evidence(sequences).probability(model.calibration.prior), sequences


def scored(model, log, score=log_loss):
    steps, sequences = answers(model, log)
    return score(steps.at_prefixes(prefix_lengths(steps.lengths, TEN_FRACTIONS)), sequences.labels)


def follow(tracker, rows):
    return [
        tracker.update(
            row.action, time=row.timestamp, features={"dwell": row.dwell, "target": row.target}
        )
        for row in rows.itertuples()
    ]


@pytest.fixture(scope="module")
def new_log():
    return rich_log(900, seed=1)


@pytest.fixture(scope="module")
def bare_model():
    return intentinf.fit(rich_log(360)[BARE], model_options={"width": 16})


def test_each_cue_helps_and_the_model_says_so(rich_model, new_log):
    bare = scored(rich_model, new_log[BARE])
    for column in ("timestamp", "dwell", "target"):
        assert scored(rich_model, new_log[[*BARE, column]]) < 0.98 * bare
    losses = rich_model.calibration.log_losses
    assert list(losses) == ["prior", "actions", "timing", "dwell", "target"]
    assert (np.diff(list(losses.values())) < 0).all()
    assert losses["prior"] == pytest.approx(np.log(3))
    assert losses["target"] == rich_model.validation_score
    assert losses["target"] == pytest.approx(scored(rich_model, new_log), rel=0.2)


def test_without_its_cues_a_model_is_as_good_as_one_that_never_had_them(
    rich_model, bare_model, new_log
):
    assert scored(rich_model, new_log[BARE]) < 1.03 * scored(bare_model, new_log)
    for columns in ([], ["dwell"], ["timestamp", "target"]):
        error, noise = scored(rich_model, new_log[[*BARE, *columns]], calibration_error)
        assert error < 2.5 * noise


def test_useless_columns_cost_at_most_two_percent(bare_model, new_log):
    def with_noise(log):
        random, size = np.random.default_rng(len(log)), len(log)
        return log[BARE].assign(
            timestamp=random.exponential(size=size).cumsum(),
            a=random.standard_cauchy(size),
            b=random.choice(list("klmnop"), size),
            c=random.normal(size=size)[pd.factorize(log["sequence_id"])[0]],
        )

    noisy = intentinf.fit(
        with_noise(rich_log(360)), feature_columns=list("abc"), model_options={"width": 16}
    )
    assert scored(noisy, with_noise(new_log)) < 1.02 * scored(bare_model, new_log)


@pytest.mark.parametrize("seed", range(3))
def test_later_rows_and_dates_change_no_earlier_answer(rich_model, seed):
    log, other = rich_log(30, seed=2), rich_log(90, seed=3 + seed)
    is_early = (log.groupby("sequence_id").cumcount() <= 2 * seed).to_numpy()
    changed = log.assign(timestamp=log["timestamp"] + 86_400 * 400 + 50 * ~is_early)
    changed.loc[~is_early, ["action", "dwell", "target"]] = other
    before = answers(rich_model, log)[0].values[is_early]
    np.testing.assert_allclose(answers(rich_model, changed)[0].values[is_early], before, atol=1e-6)
    np.testing.assert_allclose(answers(rich_model, log[is_early])[0].values, before, atol=1e-6)


def test_a_tracker_and_a_saved_model_agree_with_the_batch(rich_model, tmp_path):
    log = rich_log(12, seed=4).assign(step=lambda log: log.index)
    log.loc[5::11, "timestamp"], log.loc[3::13, "action"] = np.nan, "juggle"
    log.loc[2::7, "target"], log.loc[4::9, "dwell"] = "never seen", 1e30
    rich_model.save(tmp_path / "model")
    loaded = intentinf.load(tmp_path / "model")
    found = [
        list(belief.probability.values())
        for _, rows in log.groupby("sequence_id", sort=False)
        for belief in follow(loaded.track(), rows)
    ]
    np.testing.assert_allclose(found, answers(rich_model, log)[0].values, atol=1e-5)
    assert loaded.calibration.log_losses == rich_model.calibration.log_losses


def test_an_unseen_category_is_a_missing_one(rich_model):
    unseen = rich_model.track().update("mix", features={"target": "sieve", "dwell": None})
    assert unseen == rich_model.track().update("mix")


@pytest.mark.parametrize("switch_rate", [0, 0.1])
def test_explanations_name_a_long_pause(rich_model, switch_rate):
    tracker = rich_model.track(switch_rate=switch_rate)
    tracker.update("mix", time="2024-05-01T10:00:00")
    belief = tracker.update("pour", time=pd.Timestamp("2024-05-01 10:00:15"))
    assert belief.leader == "soup"
    assert "a long pause before pour" in belief.weighed_most


def test_explanations_add_up_to_the_log_odds(rich_model, monkeypatch):
    monkeypatch.setattr(tracking, "_weightiest", dict)
    for _, rows in rich_log(6, seed=5).groupby("sequence_id"):
        for belief in follow(rich_model.track("uniform"), rows):
            odds = belief.probability[belief.leader] / belief.probability[belief.runner_up]
            assert sum(belief.weighed_most.values()) == pytest.approx(np.log(odds))


def test_the_cues_moves_are_what_they_add_to_a_model_that_reads_none_in_its_networks():
    model = intentinf.fit(rich_log(90), feature_columns=["dwell"], model="ngram")
    log = rich_log(9, seed=6)
    (whole, sequences), bare = answers(model, log), answers(model, log[BARE])[0]
    added = model.moves_by_cue(sequences)[0].cumsum().values.sum(axis=1)
    np.testing.assert_allclose(added, np.log(whole.values / bare.values), atol=1e-6)
    assert np.abs(added).max() > 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"time": "noon"}, "time is 'noon'"),
        ({"time": True}, "time is True"),
        ({"features": {"dwel": 1}}, "no feature 'dwel'"),
        ({"features": {"dwell": "long"}}, "must be a number"),
        ({"features": [1]}, "by name"),
    ],
)
def test_a_bad_cue_is_refused_and_changes_nothing(rich_model, given, message):
    used, fresh = rich_model.track(), rich_model.track()
    with pytest.raises(intentinf.InputError, match=message):
        used.update("mix", **{"time": 0} | given)
    assert used.update("pour", time=20) == fresh.update("pour", time=20)


def test_a_served_line_takes_times_and_features(rich_model):
    lines = [
        {"action": "mix", "time": 1},
        {"action": {"pour": 0.9}, "time": 20, "features": {"dwell": 3}},
    ]
    out, tracker = io.StringIO(), rich_model.track()
    serve(rich_model.sessions(), io.BytesIO("\n".join(map(json.dumps, lines)).encode()), out, 9)
    found = [json.loads(reply)["probability"] for reply in out.getvalue().splitlines()]
    assert found == [tracker.update(**line).probability for line in lines]


def test_a_stream_without_cues_decides_by_the_record_of_such_streams(rich_model):
    calibration, with_cues, without = rich_model.calibration, rich_model.track(), rich_model.track()
    with_cues.update("mix", time=0)
    without.update("mix")
    assert with_cues.threshold is calibration.threshold()
    assert without.threshold is calibration.threshold(has_cues=False) is not with_cues.threshold
    assert calibration.without_cues.log_loss(calibration.prior) == calibration.log_losses["actions"]


def test_a_wide_embedding_trains():
    centres = np.random.default_rng(0).normal(0, 0.12, size=(3, 512))

    def embedded(log):
        noise = np.random.default_rng(len(log)).normal(size=(len(log), 512))
        columns = pd.DataFrame(centres[log["intention"].map(INTENTIONS.index)] + noise)
        return log[BARE].join(columns.add_prefix("emb_")).assign(emb_3=0)

    model = intentinf.fit(
        embedded(rich_log(120)), feature_columns=["emb_*"], trainer={"folds": 2, "max_epochs": 5}
    )
    log = embedded(rich_log(90, seed=1))
    assert list(model.calibration.log_losses)[2:] == ["emb_*"]
    assert scored(model, log) < 0.3 * scored(model, log[BARE])
    belief = model.track().update(log["action"][0], features={"emb_*": log.iloc[0, 4:].to_numpy()})
    found = list(belief.probability.values())
    np.testing.assert_allclose(found, answers(model, log)[0].values[0], atol=1e-5)


def test_cues_that_tell_only_together_are_learnt():
    def crossed(log):
        random, is_tea = np.random.default_rng(len(log)), log["intention"] == "tea"
        on_phone = (random.random(len(log)) < 0.5)[pd.factorize(log["sequence_id"])[0]]
        dwell = random.normal(2.0 * (is_tea != on_phone))
        return log[BARE].assign(dwell=dwell, on_phone=on_phone)

    features = ["dwell", "on_phone"]
    model = intentinf.fit(crossed(rich_log(360)), feature_columns=features, model="ngram")
    log = crossed(rich_log(300, seed=1))
    assert scored(model, log) < 0.85 * scored(model, log[BARE])


@pytest.mark.parametrize(
    "times",
    [
        ["1004", "1019.0"],
        [1.7e12, 1.7e12 + 15_000],
        [1.7e9, np.datetime64("2023-11-14T22:13:35")],
        [np.timedelta64(0, "s"), pd.Timedelta(seconds=15)],
    ],
    ids=str,
)
def test_a_tracker_takes_times_as_a_log_has_them(rich_model, times):
    found, expected = rich_model.track(), rich_model.track()
    for action, time, seconds in zip(["mix", "pour"], times, [0, 15], strict=True):
        assert found.update(action, time=time) == expected.update(action, time=seconds)
    for missing in ("", "NA", pd.NA, pd.NaT, np.datetime64("NaT")):
        assert found.update("cut", time=missing, features={"dwell": missing}) == expected.update(
            "cut"
        )


def test_a_feature_of_a_whole_sequence_may_stand_on_its_first_row_or_on_all():
    log = rich_log(60)[BARE]
    log = log.assign(age=pd.factorize(log["sequence_id"])[0] % 7 + 4 * (log["intention"] == "tea"))
    once = log.assign(age=log["age"].mask(log["sequence_id"].duplicated()))
    model = intentinf.fit(once, feature_columns="age", model="ngram")
    expected = answers(model, log)[0]
    assert scored(model, log) < 0.9 * scored(model, log[BARE])
    np.testing.assert_array_equal(answers(model, once)[0].values, expected.values)
    tracker, rows = model.track(), once[once["sequence_id"] == "s0"].itertuples()
    found = [tracker.update(row.action, features={"age": row.age}).probability for row in rows]
    np.testing.assert_allclose(pd.DataFrame(found), expected[0], atol=1e-5)
