from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch

from intentinf.data.ragged import Ragged
from intentinf.recognition.config import SOURCES
from intentinf.recognition.sources import Observation, Source
from intentinf.recognition.sources.habits import Habits
from intentinf.recognition.sources.histograms import Histograms
from intentinf.recognition.sources.summary import Summary
from intentinf.recognition.sources.trees import Trees
from tests.chains import encoded

M, N = 5, 3
TREES = {key: value for key, value in SOURCES["trees"].items() if key != "_target_"}


def made_up(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, 12, size=45)
    tokens, size = Ragged.from_lengths(random.integers(M, size=sum(lengths)), lengths), sum(lengths)
    columns = {
        "gap": np.where(random.random(size) < 0.3, np.nan, random.exponential(size=size)),
        "feature:tool": pd.Categorical(random.choice(["fork", "knife", None], size)),
        "feature:age": random.integers(20, 60, len(lengths))[tokens.owners] * 1.0,
    }
    return encoded(tokens, M, np.arange(len(lengths)) % N, **columns)


@pytest.mark.parametrize("seed", range(3))
def test_streams_agree_with_reading(seed):
    sequences, cues = made_up(seed)
    for source in (Habits(M, N), Histograms(M, N, cues), Trees(M, N, cues, **TREES)):
        source.fit(sequences)
        found = source.read(sequences)
        assert found.std(axis=(0, 2)).min() > 0.01
        np.testing.assert_allclose(Source.read(source, sequences), found, atol=1e-5)


@pytest.mark.parametrize("most", [200, 2])
def test_habits_are_distributions_over_the_next_action(most, monkeypatch):
    monkeypatch.setattr("intentinf.recognition.sources.habits._MOST_ACTIONS", most)
    source, prefix = Habits(M, N), [0, 3, 3, 3, 3, 3, 3, 3, 1]
    source.fit(made_up(0)[0])
    endings = encoded([[*prefix, action] for action in range(M)], M)[0]
    last = source.read(endings)[endings.actions.offsets[1:] - 1]
    np.testing.assert_allclose(np.exp(last).sum(axis=0), 1, rtol=1e-5)


def test_a_step_that_is_done_once_is_not_expected_again():
    random, source = np.random.default_rng(0), Habits(M, 1)
    source.fit(encoded([random.permutation(M) for _ in range(200)], M)[0])
    urge = source.read(encoded([range(M)], M)[0])[:, 1, 0]
    np.testing.assert_allclose(np.exp(urge), 1 / np.arange(M, 0, -1), rtol=0.1)


def test_a_summary_holds_counts_and_means_in_chunks_of_any_size():
    sequences, cues = made_up(0)
    summary = Summary(M, cues).fit(sequences)
    rows = torch.cat(list(summary.of_steps(sequences))).numpy()
    np.testing.assert_array_equal(torch.cat(list(summary.of_steps(sequences, [3] * 999))), rows)

    owners, actions = sequences.actions.owners, sequences.steps["action"]
    counts = pd.get_dummies(actions).groupby(owners).cumsum()
    ranks = pd.Series(cues.values(torch.tensor(sequences.levels).long())[:, 0]).replace(0, np.nan)
    expected = [
        *(np.log1p(column) for _, column in counts.items()),
        ranks.groupby(owners).ffill(),
        ranks.groupby(owners).expanding().mean(),
        ranks.where(actions == "2").groupby(owners).expanding().mean(),
    ]
    for column in expected:
        assert np.abs(rows - column.fillna(0).to_numpy()[:, None]).max(axis=0).min() < 1e-3


def test_histograms_are_distributions_over_the_levels():
    sequences, cues = made_up(1)
    source = Histograms(M, N, cues)
    source.fit(sequences)
    for scale, action in product((1, 2), range(M)):
        levels = torch.zeros(int((cues.scales.ranks[scale] > 0).sum()), 3, dtype=torch.int64)
        levels[:, scale] = 1 + torch.arange(len(levels))
        actions = torch.full((len(levels),), action)
        found = source.step((actions, 0 * levels), Observation(actions, levels))[0]
        np.testing.assert_allclose(found[:, scale].exp().sum(0), 1, rtol=1e-5)
        assert not found[:, 0].any()


def test_a_feature_of_the_whole_sequence_counts_once():
    sequences, cues = made_up(2)
    source = Histograms(M, N, cues)
    source.fit(sequences)
    speaks = source.read(sequences)[:, cues.names.index("age")].any(axis=1)
    np.testing.assert_array_equal(speaks, sequences.actions.positions == 0)


def test_the_trees_answer_as_a_walk_down_each_one_does():
    sequences, cues = made_up(3)
    source = Trees(M, N, cues, **TREES | {"rounds": 4})
    source.fit(sequences)
    rows = next(source.summary.of_steps(sequences))[:20]
    expected = np.zeros((len(rows), len(source.names), N))
    for step, *tree in np.ndindex(len(rows), *source.values.shape[:-1]):
        questions = zip(source.columns[:, *tree], source.thresholds[:, *tree], strict=True)
        digits = [str(int(rows[step, column] > threshold)) for column, threshold in questions]
        expected[step, *tree[:2]] += source.values[*tree, int("".join(digits[::-1]), 2)].item()
    np.testing.assert_allclose(source._log_odds(rows), expected, atol=1e-6)


def test_the_trees_learn_a_rule_that_no_count_shows_alone():
    # The intention is whether the first two actions are alike, and the third says nothing.
    tokens = np.random.default_rng(0).integers(2, size=(400, 3)) + np.array([0, 2, 4])
    labels = (tokens[:, 0] + tokens[:, 1]) % 2
    sequences, cues = encoded(tokens, 6, labels)
    source = Trees(6, 2, cues, **TREES)
    source.fit(sequences)
    log_odds = source.read(sequences).reshape(400, 3, 2).cumsum(1) @ [-1, 1]
    assert np.abs(log_odds[:, 0]).max() < 0.7
    assert (log_odds[:, 1:] * (2 * labels - 1)[:, None]).min() > 2
