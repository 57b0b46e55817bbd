import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binom

from intentinf.data.ragged import Ragged
from intentinf.recognition.decisions import HeldOut, _chance_above, find_threshold

PRIOR = np.array([0.5, 0.5])


def overconfident_walks(n, random, drift=0.5):
    """Log likelihoods that are three times too sure, so that 1 − rate is no safe threshold."""
    labels = random.integers(2, size=n)
    steps = random.normal(size=(n, 10, 2)) + drift * np.eye(2)[labels, None]
    walks = Ragged.from_sequences(list(3 * drift * steps.cumsum(axis=1)))
    return HeldOut(walks, walks.like(walks.values[:, 0]), labels, np.arange(n))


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
        return find_threshold(
            one_step(np.arange(n) % 2, np.zeros(n, bool), np.arange(n)), PRIOR, 0.1
        )

    assert 0.9**29 < 0.05 < 0.9**28
    assert found(28).probability is None
    assert "at least 29" in found(28).reason
    assert found(30).probability is not None  # an even mix of two takes an even number


def test_a_model_that_is_often_wrong_gets_no_threshold():
    walks = overconfident_walks(500, np.random.default_rng(0), drift=0.1)
    threshold = find_threshold(walks, PRIOR, 0.05)
    assert threshold.probability is None
    assert "No threshold" in threshold.reason


@pytest.mark.parametrize(("n_wrong", "n"), [(0, 29), (3, 80), (20, 150)])
def test_equal_and_independent_decisions_get_the_exact_binomial_test(n_wrong, n):
    found = _chance_above(0.1, np.arange(n) < n_wrong, np.ones(n), np.arange(n))
    assert found == pytest.approx(binom.cdf(n_wrong, n, 0.1))


def one_step(labels, is_wrong, people):
    """Sequences of one action, after which the model is sure."""
    answers = np.eye(2)[labels ^ is_wrong]
    steps = Ragged.from_lengths(20 * answers, np.ones(len(labels), int))
    return HeldOut(steps, steps.like(steps.values[:, 0]), labels, people)


def passes(make, prior=PRIOR):
    random = np.random.default_rng(0)
    return np.mean([find_threshold(make(random), prior, 0.1).reason is None for _ in range(100)])


@pytest.mark.parametrize(("error", "least", "most"), [(0.11, 0, 0.08), (0.01, 0.7, 1)])
def test_people_who_differ_count_as_people(error, least, most):
    def make(random):
        people = np.repeat(np.arange(25), 30)
        own_error = random.beta(error, 1 - error, 25)  # errors correlate by a half
        return one_step(np.arange(750) % 2, random.random(750) < own_error[people], people)

    assert least <= passes(make) <= most


@pytest.mark.parametrize(("error", "least", "most"), [(0.21, 0, 0.08), (0.01, 0.7, 1)])
def test_errors_on_a_rare_intention_count_as_in_an_even_mix(error, least, most):
    def make(random):
        labels = (np.arange(800) < 40).astype(int)
        return one_step(labels, (labels == 1) & (random.random(800) < error), np.arange(800))

    assert least <= passes(make, np.array([0.95, 0.05])) <= most
