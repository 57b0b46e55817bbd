import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import intentinf
from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.data.config import EventsConfig
from intentinf.data.loading import load_sequences, read_events
from intentinf.data.ragged import Ragged, prefix_lengths
from intentinf.evaluation.baselines import PrefixCounts, baseline_probabilities
from intentinf.evaluation.cross_validation import by_fold, out_of_fold
from intentinf.evaluation.model_metrics import model_metrics
from intentinf.evaluation.scores import accuracy, log_loss
from intentinf.networks.config import NGramConfig
from intentinf.training.config import Recipe
from tests.chains import INTENTIONS, names, rich_log, simulate


def test_features_are_scikit_learns_ngram_counts():
    random = np.random.default_rng(0)
    training = Ragged.from_sequences([random.integers(6, size=n) for n in (9, 14, 1)])
    test = Ragged.from_sequences([[-1], *(random.integers(-1, 6, size=n) for n in (300, 5))])

    def text(tokens):
        return " ".join(["start", *(f"t{token + 1}" for token in tokens)])

    vectoriser = CountVectorizer(ngram_range=(1, 2)).fit(map(text, training))
    prefixes = [text(tokens[: k + 1]) for tokens in test for k in range(len(tokens))]
    expected = np.log1p(vectoriser.transform(prefixes).toarray())
    expected[:, vectoriser.vocabulary_["start"]] = 0
    found = np.vstack([chunk.toarray() for chunk in PrefixCounts(training, 6).of_every_step(test)])
    # Equal inner products mean equal features, in whatever order the columns are.
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, rtol=1e-5)


def test_baselines_reach_their_reference_scores_on_breakfast(real_data):
    sequences = load_sequences(EventsConfig(path=str(real_data / "events" / "breakfast.csv")))
    test = sequences.take(~sequences.is_training)
    seen = prefix_lengths(test.actions.lengths, TEN_FRACTIONS)
    for steps in baseline_probabilities(sequences, seed=0).values():
        assert accuracy(steps.at_prefixes(seen), test.labels) == pytest.approx(0.933, abs=0.01)
        assert log_loss(steps.at_prefixes(seen), test.labels) == pytest.approx(0.16, abs=0.025)


def test_cross_validation_scores_each_training_sequence_by_a_model_without_its_user():
    sequences = simulate(n_train=48, n_test=6)
    evidence, baselines = out_of_fold(sequences, Recipe(vars(NGramConfig())), 2, baselines=True)
    assert sorted(evidence.table["sequence_id"]) == sorted(f"s{n}" for n in range(48))
    assert all((steps.offsets == evidence.log_p.offsets).all() for steps in baselines.values())

    fold = next(by_fold(sequences, 2, seed=0))
    held_out, rest = fold.take(~fold.is_training), fold.take(fold.is_training)
    assert set(held_out.table["user"]).isdisjoint(rest.table["user"])
    expected = intentinf.fit(rest, model="ngram").evidence(held_out).moves.values
    np.testing.assert_allclose(evidence.moves.values[: len(expected)], expected)


def test_folds_that_leave_too_little_to_train_on_are_refused():
    with pytest.raises(intentinf.InputError, match="fewer than 2"):
        next(by_fold(simulate(n_train=6, n_test=0), 5, seed=0))


def test_model_metrics_are_what_a_tracker_lives_through(chain_model, chain_sequences):
    test = chain_sequences.take(np.arange(480, 540))
    metrics = model_metrics(chain_model, test, chain_model.evidence(test), np.full(3, 1 / 3))
    foreseen, wrong, fractions = [], [], []
    for sequence, truth in enumerate(test.table["intention"]):
        tracker, actions, decisions = chain_model.track(error_rate=0.1), names(test, sequence), []
        for action in actions:
            foreseen.append(next(iter(tracker.belief.next_actions)) == action)
            decisions.append(tracker.update(action).decision)
        if made := [decision for decision in decisions if decision]:
            wrong.append(made[0] != truth)
            fractions.append((len(actions) - len(made) + 1) / len(actions))
    assert metrics["next_action_accuracy"] == pytest.approx(np.mean(foreseen))
    [found] = [each for each in metrics["decisions"] if each["error_rate"] == 0.1]
    assert [found["decided"], found["error"], found["mean_fraction_seen"]] == pytest.approx(
        [len(wrong) / 60, np.mean(wrong), np.mean(fractions)]
    )


@pytest.mark.parametrize("columns", ["timestamp", "dwell", "p:"])
def test_every_baseline_gets_the_columns_that_we_get(columns):
    log = rich_log(90).assign(action="wait")
    log["timestamp"] = (1 + log["intention"].map(INTENTIONS.index)).cumsum()
    log["dwell"] = log["intention"].map(INTENTIONS.index)
    log = log.assign(**{"p:wait": 0.8, "p:go": 0.1 * log["dwell"]})
    reading = {
        "timestamp": {},
        "dwell": {"time_column": "", "feature_columns": ["dwell"]},
        "p:": {"time_column": "", "probability_prefix": "p:"},
    }
    sequences = read_events(log, reading[columns], for_training=True)
    test = sequences.take(~sequences.is_training)
    found = baseline_probabilities(sequences, seed=0)
    assert list(found) == ["logistic_regression", "random_forest", "boosted_trees"]
    later = test.actions.positions > 0
    for steps in found.values():
        assert accuracy(steps.values[later], test.labels[steps.owners][later]) > 0.9
