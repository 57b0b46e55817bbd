import copy

import pandas as pd
import pytest

import intentinf
from intentinf.data import limits
from tests.chains import rich_log, simulate, unlabelled


def test_unknown_actions_and_labels_are_named(chain_model, caplog):
    goals = ["TEA", "TEA", "pie", "pie"]
    log = pd.DataFrame({"session": list("aabb"), "goal": goals, "action": ["cut", "fly"] * 2})
    rows = chain_model.predict(log)
    assert rows["true_intention"].unique().tolist() == ["tea", "pie"]
    assert (
        "2 of 4 actions were never seen in training, and favour no intention: 'fly'" in caplog.text
    )
    assert "no intention 'pie'," in caplog.text


def test_a_log_that_shares_no_action_with_the_model_is_refused(chain_model):
    for actions in (["fly"], list("vwxyz")):
        with pytest.raises(intentinf.InputError, match="knows none"):
            chain_model.predict(unlabelled(actions))
    rows = chain_model.predict(unlabelled(["fly"], ["cut"]))
    assert rows["probability"][:3].tolist() == pytest.approx([1 / 3] * 3)


def test_a_model_of_simulated_data_says_so_on_any_log(chain_model):
    assert chain_model.evidence(unlabelled(["cut"])).simulated


def test_too_many_logits_are_refused_before_any_is_made(chain_model, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LOGITS", 30)
    with pytest.raises(intentinf.InputError, match="limit is 5"):
        chain_model.predict(unlabelled(["cut"] * 6))
    with pytest.raises(intentinf.InputError, match="limit is 5"):
        intentinf.fit(simulate(n_train=12, n_test=0))


@pytest.mark.parametrize(("n_train", "verdict"), [(18, None), (19, True)])
def test_a_model_calls_nothing_familiar_for_want_of_data(n_train, verdict):
    tracker = intentinf.fit(simulate(n_train, n_test=0), model="ngram").track()
    assert tracker.update("fly").unfamiliar is verdict


def test_a_series_prior_goes_by_name(chain_model):
    prior = pd.Series({"tea": 8, "cake": 1, "soup": 1})
    assert chain_model.track(prior).belief.probability["tea"] == pytest.approx(0.8)


def test_a_copy_answers_as_the_model(chain_model):
    assert copy.deepcopy(chain_model).track().update("cut") == chain_model.track().update("cut")


def test_fractions_must_be_a_list(chain_model):
    with pytest.raises(intentinf.InputError, match="list numbers"):
        chain_model.predict(unlabelled(["cut"]), fractions=0.5)


@pytest.mark.parametrize("fractions", ["each", (0.5, 1)])
def test_a_log_scored_in_parts_gives_the_same_rows(chain_model, fractions, monkeypatch):
    log = rich_log(20).assign(group=lambda log: log["user"].str[-1])
    whole = chain_model.predict(log, fractions=fractions, sampler="none")
    monkeypatch.setattr("intentinf.recognition.prediction._CELLS_PER_PART", 150)
    monkeypatch.setattr("intentinf.recognition.model.CELLS_IN_CACHE", 100)
    found = chain_model.predict(log, fractions=fractions, sampler="none")
    pd.testing.assert_frame_equal(found, whole, atol=1e-6)
