import numpy as np
import pytest
from scipy import stats

from intentinf.data.ragged import Ragged
from intentinf.evaluation.groups import settling
from intentinf.evaluation.intervals import accuracy_band, difference


@pytest.mark.parametrize("seed", range(3))
def test_groups_of_the_same_people_get_the_paired_interval_and_others_welchs_error(seed):
    values = np.random.default_rng(seed).normal(size=(2, 7, 3))  # groups × people × sequences
    group, person, _ = np.indices(values.shape).reshape(3, -1)
    means = values.mean(axis=2)
    paired = difference(values.ravel(), person, group == 0, group == 1)
    assert paired[1:] == pytest.approx(tuple(stats.ttest_rel(*means).confidence_interval(0.9)))
    apart = difference(values.ravel(), person + 7 * group, group == 0, group == 1)
    welch = stats.ttest_ind(*means, equal_var=False).statistic
    assert apart.mean / (apart.high - apart.mean) * stats.t.ppf(0.95, 6) == pytest.approx(welch)


def test_one_person_gives_no_interval():
    is_first = np.arange(4) < 2
    assert difference(np.arange(4.0), np.array([0, 0, 1, 2]), is_first, ~is_first) == (
        -2,
        None,
        None,
    )


def test_a_band_of_independent_answers_is_wilsons():
    credit = (np.arange(4000) < 3000).astype(float)
    found = np.ravel(accuracy_band(credit, np.zeros(4000, int), np.arange(4000)))
    assert found == pytest.approx(
        stats.binomtest(3000, 4000).proportion_ci(0.9, "wilson"), abs=1e-4
    )


@pytest.mark.parametrize("n_people", [4, 20])
def test_a_band_holds_the_truth_nine_times_in_ten_when_people_differ(n_people):
    random = np.random.default_rng(0)
    skills = random.beta(8, 2, (1000, n_people, 1))
    credit = random.random((1000, n_people, 30)) < skills
    study, person, _ = np.indices(credit.shape).reshape(3, -1)
    low, high = accuracy_band(credit.ravel().astype(float), study, person)
    assert 0.87 < np.mean((low <= 0.8) & (high >= 0.8)) < (0.99 if n_people < 5 else 0.97)


def test_a_last_error_less_does_not_widen_the_band():
    people, cells = np.arange(120) // 10, np.zeros(120, int)
    lows = [accuracy_band((np.arange(120) >= n) * 1.0, cells, people)[0] for n in (2, 1, 0)]
    assert lows[0] < lows[1] < lows[2] < 0.96


def test_an_answer_is_right_for_good_after_its_last_mistake():
    chances = [[0.9, 0.9], [0.9, 0.2, 0.8, 0.9], [0.9, 0.9, 0.1], [0.5, 0.6]]
    probability = Ragged.from_sequences([np.c_[p, 1 - np.array(p)] for p in chances])
    found = settling(probability, np.zeros(4, int))
    assert found["ends_right"].tolist() == [1, 1, 0, 1]
    assert found["actions_until_right"].tolist() == [1, 3, 3, 2]
    assert found["fraction_until_right"].tolist() == [0.5, 0.75, 1, 1]
