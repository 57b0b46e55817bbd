import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from intentinf.evaluation.scores import accuracy, calibration_error, log_loss, paired_interval


def honest(rng, n, width=4):
    """Probabilities, and labels that are drawn from them."""
    probability = rng.dirichlet(np.full(width, 0.5), n)
    return probability, (rng.random((n, 1)) > probability.cumsum(axis=1)).sum(axis=1)


def test_accuracy_and_log_loss_agree_with_scikit_learn():
    probability, labels = honest(np.random.default_rng(0), 300)
    assert accuracy(probability, labels) == metrics.accuracy_score(labels, probability.argmax(1))
    assert log_loss(probability, labels) == pytest.approx(metrics.log_loss(labels, probability))


def test_ties_share_the_credit_even_after_rounding():
    tied = np.array([[0.1 + 0.2, 0.3, 0.3, 0.1]])
    assert [accuracy(tied, np.array([label])) for label in range(4)] == [1 / 3, 1 / 3, 1 / 3, 0]


def test_a_ruled_out_truth_costs_a_finite_loss():
    assert log_loss(np.array([[1.0, 0.0]]), np.array([1])) == pytest.approx(np.log(1e6))


def test_calibration_error_by_hand():
    probability = np.array([[0.62, 0.38], [0.68, 0.32], [0.0, 1.0], [0.05, 0.95]])
    expected = (2 * abs(0.5 - 0.65) + 2 * abs(1 - 0.975)) / 4
    assert calibration_error(probability, np.array([0, 1, 1, 1])).error == pytest.approx(expected)


def test_the_noise_is_the_error_of_honest_probabilities():
    rng = np.random.default_rng(1)
    error, noise = np.mean([calibration_error(*honest(rng, 200)) for _ in range(300)], axis=0)
    assert noise == pytest.approx(error, rel=0.06)


def test_repeating_a_sequences_answer_does_not_shrink_the_noise():
    probability, labels = honest(np.random.default_rng(2), 100)
    once = calibration_error(probability, labels)
    stacked = np.repeat(probability[:, None], 10, axis=1)
    owners = np.repeat(np.arange(100), 10)
    assert calibration_error(stacked, labels) == pytest.approx(once)
    assert calibration_error(probability[owners], labels[owners], owners) == pytest.approx(once)


def test_the_paired_interval_is_near_the_normal_one():
    differences = np.random.default_rng(3).normal(0.2, 1, 400)
    error = stats.sem(differences)
    mean, *ends = paired_interval(differences)
    assert mean == pytest.approx(differences.mean())
    assert ends == pytest.approx(stats.norm.interval(0.9, mean, error), abs=0.15 * error)


def test_a_users_sequences_are_resampled_together():
    effects = np.random.default_rng(4).normal(size=12)
    users = np.repeat(np.arange(12), 30)
    assert paired_interval(effects[users], users) == pytest.approx(paired_interval(effects))
