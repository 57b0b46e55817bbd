from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import intentinf
from intentinf.evaluation.scores import calibration_error, log_loss
from intentinf.networks.config import NETWORKS
from tests.chains import ACTIONS, INTENTIONS, simulate, true_evidence, unlabelled

UNIFORM = np.full(3, 1 / 3)


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_learns_the_true_chains(name, chain_sequences):
    options = {"order": 2} if name == "ngram" else {"width": 16}
    model = intentinf.fit(chain_sequences, model=name, model_options=options, trainer={"folds": 1})
    test = chain_sequences.take(~chain_sequences.is_training)
    own = np.arange(len(test.actions.values)), test.labels[test.actions.owners]
    truth, found = true_evidence(test).values[own], model.evidence(test).log_p.values[own]
    assert 0 < (truth - found).mean() < 0.08 < (truth + np.log(len(ACTIONS))).mean()


def test_the_probability_is_near_the_true_posterior(chain_model):
    # On 300 sequences, chance alone gives the true posterior an error of up to 0.02.
    test = simulate(n_train=0, n_test=6000, seed=1)
    labels = test.labels[test.actions.owners]
    found = chain_model.evidence(test).probability(UNIFORM).values
    ideal = softmax(true_evidence(test).cumsum().values, axis=1)
    assert log_loss(found, labels) < log_loss(ideal, labels) + 0.05
    assert calibration_error(found, labels).error < 0.02


def test_calibration_discounts_echoed_actions():
    # Each action is logged thrice, and a unigram network counts each echo as news.
    sequences = simulate(n_train=600, n_test=900)
    steps = sequences.steps.iloc[np.arange(len(sequences.steps)).repeat(3)]
    echoed = replace(sequences, steps=steps, lengths=3 * sequences.lengths)
    test = echoed.take(~echoed.is_training)
    labels = test.labels[test.actions.owners]

    def error(**calibration):
        model = intentinf.fit(
            echoed, model="ngram", model_options={"order": 1}, calibration=calibration
        )
        return calibration_error(model.evidence(test).probability(UNIFORM).values, labels).error

    assert error(without=["unigram", "bigram"]) < 0.06 < 0.1 < error(enabled=False)


def test_noise_favours_no_intention_however_lopsided_the_training_data():
    random = np.random.default_rng(0)
    actions = [random.choice(ACTIONS, size=10).tolist() for _ in range(420)]
    log = pd.DataFrame({"actions": actions[:220], "goal": ["common"] * 200 + ["rare"] * 20})
    evidence = intentinf.fit(log).evidence(unlabelled(*actions[220:]))
    common = evidence.probability(np.ones(2)).values[:, 0]
    assert np.median(common) == pytest.approx(0.5, abs=0.1)


def test_without_a_holdout_the_probability_is_the_plain_product():
    sequences = simulate(n_train=30, n_test=6)
    model = intentinf.fit(sequences, model="ngram", trainer={"folds": 0})
    evidence = model.evidence(sequences)
    plain = softmax(evidence.log_p.cumsum().values, axis=1)
    np.testing.assert_allclose(evidence.probability(UNIFORM).values, plain, atol=1e-9)
    assert model.validation_score is None
    assert "has 0" in model.track().update("cut").no_decision_reason


def test_test_sequences_leave_no_trace_in_the_model(tmp_path):
    sequences = simulate(n_train=30, n_test=30)
    for name, given in {
        "with": sequences,
        "without": sequences.take(sequences.is_training),
    }.items():
        intentinf.fit(given, trainer={"max_epochs": 2}).save(tmp_path / name)
    cards = {(tmp_path / name / "model.json").read_text() for name in ("with", "without")}
    assert len(cards) == 1  # a card holds the arrays' checksum


def test_the_smallest_log_trains():
    actions = [["a"], ["a", "c"], ["b"], ["b", "c"]]
    events = pd.DataFrame({"session": range(4), "goal": list("xxyy"), "actions": actions})
    assert intentinf.fit(events).track().update("b").leader == "y"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "rnn"}, "no model 'rnn'"),
        ({"trainer": {"epochs": 3}}, "epochs"),
        ({"trainer": {"max_epochs": 0}}, "max_epochs"),
        ({"model_options": {"dropout": 1}}, "dropout"),
        ({"calibration": {"without": ["salt"]}}, "salt"),
        ({"action_colum": "x"}, "action_column"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(intentinf.InputError, match=message):
        intentinf.fit(pd.DataFrame({"intention": INTENTIONS}), **options)
