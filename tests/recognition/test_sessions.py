"""Sessions, saved states and batch prediction, each against a plain tracker."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import intentinf
from tests.chains import INTENTIONS, rich_log

FEATURES = ["dwell", "target"]


def interleaved(seed):
    log = rich_log(9, seed=seed).assign(step=lambda log: log.groupby("sequence_id").cumcount())
    log.loc[4::9, "action"] = "juggle"
    return log.sort_values("step", kind="stable")


def update(tracker, row):
    return tracker.update(row["action"], time=row["timestamp"], features=row[FEATURES])


def one_by_one(model, log, priors=None, **options):
    trackers = {
        name: model.track("learned" if priors is None else priors.loc[name], **options)
        for name in log["sequence_id"].unique()
    }
    return [update(trackers[row["sequence_id"]], row) for _, row in log.iterrows()], trackers


def table(beliefs):
    return np.array([list(belief.probability.values()) for belief in beliefs])


@pytest.mark.parametrize("switch_rate", [0, 0.1])
def test_sessions_agree_with_trackers(rich_model, switch_rate):
    log, sessions = interleaved(1), rich_model.sessions(switch_rate=switch_rate, error_rate=0.2)
    log["action"] = [
        {name: 0.8} if row % 5 == 0 else name for row, name in enumerate(log["action"])
    ]
    expected, trackers = one_by_one(rich_model, log, switch_rate=switch_rate, error_rate=0.2)
    found = [
        sessions.update(
            own["sequence_id"], own["action"], time=own["timestamp"], features=own[FEATURES]
        )
        for own in (log[:5], log[5:5], log[5:])
    ]
    np.testing.assert_allclose(
        np.vstack([own.probability for own in found]), table(expected), atol=1e-5
    )
    for field in ("leader", "decision", "unknown_action"):
        assert [x for own in found for x in getattr(own, field)] == [
            getattr(b, field) for b in expected
        ]
    assert any(belief.decision for belief in expected)
    for name, tracker in trackers.items():
        assert sessions[name].belief.weighed_most == pytest.approx(
            tracker.belief.weighed_most, abs=1e-4
        )


def test_plain_and_uncertain_actions_may_share_a_call_in_any_mix(chain_model):
    unsure = {"cut": 0.6, "mix": 0.4}
    sessions, trackers = chain_model.sessions(), (chain_model.track(), chain_model.track())
    for actions in (["mix", unsure], [unsure, unsure], [unsure, "juggle"], ["mix", {"cut": 1}]):
        expected = [own.update(action) for own, action in zip(trackers, actions, strict=True)]
        found = sessions.update(["ana", "ben"], actions).probability
        np.testing.assert_allclose(found, table(expected), atol=1e-5)


def test_sessions_open_and_close_and_a_bad_call_changes_none(chain_model):
    sessions = chain_model.sessions()
    sessions.open("ana", prior=[1, 0, 0])
    assert sessions.update(["ana", "ben"], ["cut", "cut"]).probability[0].tolist() == [1, 0, 0]
    for bad in (
        {"actions": ["cut", ""]},
        {"actions": ["cut"]},
        {"prior": [None, [1]]},
        {"actions": "ab"},
    ):
        with pytest.raises(intentinf.InputError):
            sessions.update(["ben", "cy"], **{"actions": ["cut", "mix"]} | bad)
    assert sessions.close("ben").belief.n_actions == 1
    assert list(sessions) == ["ana"]
    with pytest.raises(intentinf.InputError, match="not open"):
        sessions.close("ben")


@pytest.mark.parametrize(
    "options", [{}, {"switch_rate": 0.1, "share_window": 3, "prior": [1, 2, 3]}]
)
def test_a_restored_tracker_goes_on_exactly(rich_model, options, tmp_path):
    rich_model.save(tmp_path / "model")
    loaded, unbroken = intentinf.load(tmp_path / "model"), rich_model.track(**options)
    state = unbroken.state()
    for _, row in rich_log(3, seed=2).iterrows():
        restored = loaded.track(state=state)
        assert restored.belief == unbroken.belief
        assert update(restored, row) == update(unbroken, row)
        state = restored.state()
    assert len(state) < 40_000


def test_a_state_that_is_not_this_models_is_refused(rich_model, chain_model):
    state = rich_model.track().state()
    for model, wrong, message in [
        (chain_model, state, "another model's"),
        (rich_model, state[:-1], "damaged"),
        (rich_model, b"pickle", "no tracker's state"),
        (rich_model, state.replace(b"state \x01", b"state \x02"), "later intentinf"),
    ]:
        with pytest.raises(intentinf.InputError, match=message):
            model.track(state=wrong)


def test_a_tracker_that_is_in_use_can_be_pickled(rich_model):
    tracker = rich_model.track()
    tracker.update("cut", time=1)
    assert pickle.loads(pickle.dumps(tracker)).update("mix", time=3) == tracker.update(
        "mix", time=3
    )


def test_a_large_models_state_has_no_row_of_actions_for_each_intention():
    actions = np.arange(6000) % 1500
    log = pd.DataFrame({"sequence_id": np.arange(6000) // 50, "action": actions})
    log["intention"] = log["sequence_id"] % 10
    model = intentinf.fit(log, sources=[], trainer={"folds": 0, "max_epochs": 1})
    tracker = model.track()
    beliefs = [tracker.update(action) for action in actions[:3]]
    rows = model.predict(log[:3], fractions="each", sampler="none")
    np.testing.assert_allclose(rows["probability"], table(beliefs).ravel(), atol=1e-5)
    assert len(beliefs[-1].next_actions) == 5
    assert len(tracker.state()) < 1500 * 10


def test_threads_share_a_model(rich_model):
    logs = [interleaved(seed)[:30] for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda log: one_by_one(rich_model, log)[0], logs))
    assert found == [one_by_one(rich_model, log)[0] for log in logs]


def test_a_new_prior_applies_to_the_actions_so_far(chain_model):
    changed, from_start = (
        chain_model.track(error_rate=0.2),
        chain_model.track([0, 1, 1], error_rate=0.2),
    )
    for action in ["pour", "cut", "mix"] * 4:
        changed.update(action)
        from_start.update(action)
    changed.prior = {"cake": 0, "soup": 1, "tea": 1}
    assert changed.belief.probability == from_start.belief.probability
    decided = from_start.belief.decision
    from_start.prior = {name: name != decided for name in INTENTIONS}
    assert decided is not None
    assert from_start.belief.decision != decided


def test_a_belief_says_that_its_action_was_unknown_and_reading_it_changes_nothing(chain_model):
    tracker = chain_model.track(share_window=4)
    assert [tracker.update(action).unknown_action for action in ("ctu", "cut")] == [True, False]
    state = tracker.state()
    tracker.belief.probability.clear()
    assert tracker.state() == state


@pytest.mark.parametrize("switch_rate", [0, 0.1])
def test_predict_gives_the_trackers_answers_at_every_step(rich_model, switch_rate):
    log = interleaved(3).sort_index()
    names = log["sequence_id"].unique()[::-1]
    priors = pd.DataFrame(np.random.default_rng(0).random((9, 3)), names, INTENTIONS).iloc[:, ::-1]
    priors.iloc[0, 0] = 0
    expected = one_by_one(rich_model, log, priors, switch_rate=switch_rate)[0]
    rows = rich_model.predict(
        log, prior=priors, fractions="each", sampler="none", switch_rate=switch_rate
    )
    np.testing.assert_allclose(rows["probability"], table(expected).ravel(), atol=1e-5)
    assert rows["n_observed"][::3].tolist() == (log["step"] + 1).tolist()
    np.testing.assert_allclose(
        rows["novelty"][::3], [belief.novelty for belief in expected], atol=0.02
    )
    assert rows.filter(like="share").isna().all(axis=None)
    with pytest.raises(intentinf.InputError, match="one row for the sequence 's8'"):
        rich_model.predict(log, prior=priors[1:])
