import numpy as np
from scipy.special import softmax

from intentinf.data.ragged import Ragged
from intentinf.recognition.decisions import find_threshold
from intentinf.recognition.held_out import HeldOut

PRIOR = np.array([0.5, 0.5])


def overconfident_walks(n, random, drift=0.5):
    """Log likelihoods that are three times too sure, so that 1 − rate is no safe threshold."""
    labels = random.integers(2, size=n)
    steps = random.normal(size=(n, 10, 2)) + drift * np.eye(2)[labels, None]
    walks = Ragged.from_sequences(list(3 * drift * steps.cumsum(axis=1)))
    return HeldOut(walks, walks.like(walks.values[:, 0]), labels)


def first_decision_error(walks, threshold):
    probability = softmax(walks.log_likelihood.values, axis=1).reshape(-1, 10, 2)
    sure = probability.max(axis=2) >= threshold
    chosen = probability[np.arange(len(sure)), sure.argmax(axis=1)].argmax(axis=1)
    return (chosen != walks.labels)[sure.any(axis=1)].mean()


def test_the_bound_holds_on_new_sequences_and_is_not_slack():
    random = np.random.default_rng(0)
    world = overconfident_walks(10_000, random)
    assert first_decision_error(world, 0.8) > 0.25
    thresholds = [find_threshold(overconfident_walks(200, random), PRIOR, 0.2) for _ in range(60)]
    errors = np.array([first_decision_error(world, each.probability) for each in thresholds])
    assert (errors > 0.2).mean() <= 0.1
    assert errors.mean() > 0.13


def test_too_few_sequences_give_no_threshold_and_say_how_many_it_takes():
    def found(n):
        return find_threshold(overconfident_walks(n, np.random.default_rng(0), 9), PRIOR, 0.1)

    assert 0.9**29 < 0.05 < 0.9**28
    assert found(28).probability is None
    assert "at least 29" in found(28).reason
    assert found(29).probability is not None


def test_a_model_that_is_often_wrong_gets_no_threshold():
    walks = overconfident_walks(500, np.random.default_rng(0), drift=0.1)
    threshold = find_threshold(walks, PRIOR, 0.05)
    assert threshold.probability is None
    assert "No threshold" in threshold.reason
