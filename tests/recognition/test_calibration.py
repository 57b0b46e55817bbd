import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax

from intentinf.bayes.evidence import Evidence
from intentinf.data.ragged import Ragged
from intentinf.recognition.pooling import Pooling, Tally
from intentinf.recognition.sources import Observation
from intentinf.recognition.sources.counts import Counts
from tests.chains import encoded

M, N = 5, 3


def random_tokens(random, lowest=0):
    return Ragged.from_sequences([random.integers(lowest, M, size=n) for n in (9, 1, 14, 4)])


@pytest.mark.parametrize("seed", range(5))
def test_counts_match_a_dense_table(seed):
    tokens, labels = random_tokens(np.random.default_rng(seed)), np.array([0, 1, 2, 0])
    table = np.zeros((M + 1, M, N))
    for sequence, label in zip(map(list, tokens), labels, strict=True):
        for k, action in enumerate(sequence):
            table[[M, *sequence][k], action, label] += 1 / (k + 1) / sequence[: k + 1].count(action)
    anyone = table.sum(axis=(0, 2)) + 0.5
    unigram = table.sum(axis=0) + 2 * (anyone / anyone.sum())[:, None]
    unigram /= unigram.sum(axis=0)
    bigram = table + 2 * unigram
    bigram /= bigram.sum(axis=1, keepdims=True)

    previous, actions = np.indices((M + 1, M)).reshape(2, -1)
    expected = np.stack([unigram[actions], bigram[previous, actions]], axis=1)
    for order in (1, 2):
        counts = Counts(M, N, order)
        counts.fit(encoded(tokens, M, labels)[0])
        found, _ = counts.step(torch.tensor(previous), Observation(torch.tensor(actions), None))
        np.testing.assert_allclose(found.exp(), expected[:, :order])


@pytest.mark.parametrize("seed", range(5))
def test_likelihoods_follow_the_formula(seed):
    random = np.random.default_rng(seed)
    tokens = random_tokens(random, lowest=-1)
    evidence = -random.exponential(3, size=(len(tokens.values), 4, N))
    evidence[tokens.values == -1] = 0
    (a, b, t), d, s = random.normal(size=(3, 4)), random.normal(size=M), 0.2
    numbers = (np.array([a, b]), d, t, np.log(s), 6, 8, np.log(0.7), 0.01, [0, 0, 0, 1])
    pooling = Pooling(*(torch.tensor(each, dtype=torch.float64) for each in numbers))
    read = Evidence(
        tokens.like(evidence), ("network", "unigram", "bigram", "trees"), "abc", None, tokens
    )
    found = tokens.like(pooling.log_likelihood(Tally.of(read)).numpy())
    some = np.union1d(random.choice(len(evidence), 9), tokens.offsets[1:] - 1)
    fewer = pooling.log_likelihood(Tally.of(read).after(torch.tensor(some)))
    np.testing.assert_allclose(fewer, found.values[some], atol=1e-9)

    for sequence, rows, likelihoods in zip(tokens, tokens.like(evidence), found, strict=True):
        known, sums, against = [], np.zeros((4, N)), np.zeros(N)
        for action, row, likelihood in zip(sequence, rows, likelihoods, strict=True):
            known += [action] if action >= 0 else []
            k, times = np.clip([len(known), known.count(action)], 1, 6)
            sums[:3] += (np.exp(a + d[action]) * times**b)[:3, None] * row[:3]
            sums[3] += np.exp(a[3]) * row[3]
            against += np.maximum(row[1].max() - row[1] - 2.5, 0)
            tailed = (
                -np.log(1 - s * log_softmax(k ** t[:3] @ sums[:3] * 8 / max(8, len(known)))) / s
            )
            softened = softmax((tailed + k ** t[3] * sums[3]) / (1 + against.min()) ** 0.7)
            np.testing.assert_allclose(likelihood, np.log(0.99 * softened + 0.01 / N), atol=1e-9)
