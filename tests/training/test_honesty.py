"""The probability is as sure as it is right, where that is hardest. All logs here are simulated."""

import numpy as np
import pytest

import intentinf
from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.bayes.probability import learn_prior
from intentinf.data.config import WahSimConfig
from intentinf.data.loading import load_sequences
from intentinf.data.ragged import prefix_lengths
from intentinf.data.sequences import Sequences
from intentinf.evaluation.baselines import baseline_probabilities
from intentinf.evaluation.model_metrics import model_metrics
from intentinf.evaluation.scores import accuracy, log_loss
from tests.chains import unlabelled

SHOP = ("browse", "buy")


def shoppers(n, buying, lean, length=10, seed=0):
    """Each intention favours one of six actions by `lean`."""
    random = np.random.default_rng(seed)
    labels = (random.random(n) < buying).astype(int)
    habits = (1 + lean * np.eye(2, 6)) / (6 + lean)
    actions = [random.choice(list("abcdef"), length, p=habits[label]).tolist() for label in labels]
    rows = [
        {"sequence_id": f"{seed}-{index}", "split": "train", "intention": SHOP[label]}
        for index, label in enumerate(labels)
    ]
    return Sequences.from_lists("shop", actions, rows, SHOP, simulated=True)


@pytest.fixture(scope="module")
def lopsided():
    return intentinf.fit(shoppers(1200, buying=0.05, lean=5), model="ngram")


@pytest.mark.parametrize(
    ("counts", "prior"),
    [((11, 9, 10), [1 / 3] * 3), ((30, 10), [0.725, 0.275]), ((950, 50), [0.9494, 0.0506])],
)
def test_the_prior_is_shrunk_as_far_as_the_counts_could_be_chance(counts, prior):
    labels = np.repeat(range(len(counts)), counts)
    assert learn_prior(labels, len(counts)) == pytest.approx(prior, abs=1e-4)


def test_a_lopsided_log_gets_calibrated_answers_by_default(lopsided):
    new = shoppers(3000, buying=0.05, lean=5, seed=1)
    rows = lopsided.predict(new, fractions=(0.3,))
    buy = rows[(rows["intention"] == "buy") & (rows["probability"] > 0.5)]
    assert (buy["true_intention"] == "buy").mean() == pytest.approx(
        buy["probability"].mean(), abs=0.1
    )
    assert lopsided.prior["buy"] == pytest.approx(0.05, abs=0.015)
    assert lopsided.track().belief.probability == pytest.approx(lopsided.prior)
    assert lopsided.track("uniform").belief.probability["buy"] == 0.5

    probability = lopsided.evidence(new).probability(lopsided.calibration.prior)
    at_fractions = probability.at_prefixes(prefix_lengths(new.actions.lengths, TEN_FRACTIONS))
    assert lopsided.validation_score == pytest.approx(log_loss(at_fractions, new.labels), abs=0.025)


@pytest.mark.parametrize("buying", [0.05, 0.5])
def test_decisions_keep_their_bound_under_the_training_mix_and_an_even_one(lopsided, buying):
    new = shoppers(2000, buying, lean=5, seed=2)
    rules = model_metrics(lopsided, new, lopsided.evidence(new), lopsided.calibration.prior)[
        "decisions"
    ]
    assert rules[0]["decided"] > 0.7
    for rule in (rule for rule in rules if rule["decided"]):
        assert rule["error"] <= rule["error_rate"]
        assert rule["by_intention"]["buy"]["error_when_chosen"] <= rule["error_rate"]


def test_no_decision_rests_on_the_prior_alone(lopsided):
    for prior in ("learned", [999, 1], [1, 0]):
        tracker = lopsided.track(prior, error_rate=0.2)
        beliefs = [tracker.update(action) for action in ("never seen", "e", "f")]
        assert min(belief.probability["browse"] for belief in beliefs) > 0.9
        assert [belief.decision for belief in beliefs] == [None] * 3


@pytest.mark.parametrize("lean", [0, 3])
def test_confidence_does_not_outgrow_the_lengths_that_were_held_out(lean):
    model = intentinf.fit(shoppers(200, 0.5, lean), model="ngram")
    new = shoppers(40, 0.5, lean, length=3000, seed=1)
    steps = model.evidence(new).probability(model.calibration.prior)
    at_10, at_3000 = (steps.at_prefixes(np.full((40, 1), n))[:, 0] for n in (10, 3000))
    assert at_3000.max(axis=1).mean() < np.quantile(at_10.max(axis=1), 0.9)
    assert not lean or accuracy(at_3000, new.labels) == 1


def test_a_sequence_that_contradicts_every_intention_softens_the_answer():
    actions = [
        [f"{goal} {n}" for n in np.random.default_rng(k).permutation(6)]
        for k in range(30)
        for goal in "xy"
    ]
    rows = [{"sequence_id": str(n), "split": "train", "intention": "xy"[n % 2]} for n in range(60)]
    sequences = Sequences.from_lists("errands", actions, rows, ("x", "y"))
    pure, mixed = [f"x {n}" for n in range(4)], [*(f"x {n}" for n in range(6)), "y 0", "y 1"]

    def odds(**calibration):
        model = intentinf.fit(sequences, model="ngram", calibration=calibration)
        steps = model.evidence(unlabelled(pure, mixed)).probability(model.calibration.prior)
        return [np.log(each[-1, 0] / each[-1, 1]) for each in steps]

    (pure_odds, mixed_odds), (plain_pure, plain_mixed) = odds(), odds(without=["conflict"])
    assert pure_odds == pytest.approx(plain_pure, rel=0.01)
    assert 0 < mixed_odds < plain_mixed / 2


def test_mixed_goals_cost_no_more_than_they_cost_a_regression_or_a_forest():
    sequences = load_sequences(WahSimConfig(n_test1=0, n_test2=300))
    test, model = sequences.take(~sequences.is_training), intentinf.fit(sequences)
    seen = prefix_lengths(test.actions.lengths, TEN_FRACTIONS)
    ours = model.evidence(test).probability(model.calibration.prior).at_prefixes(seen)
    baselines = baseline_probabilities(sequences, 0)
    # Boosted trees do better here; docs/accuracy.md has the figures.
    theirs = [
        baselines[name].at_prefixes(seen) for name in ("logistic_regression", "random_forest")
    ]
    assert log_loss(ours, test.labels) <= min(log_loss(each, test.labels) for each in theirs)
