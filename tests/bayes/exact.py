"""Share posteriors by routes that have nothing in common with the samplers."""

import itertools
from collections import Counter

import numpy as np
from scipy import optimize, special, stats


def random_evidence(seed, length, n, spread=1.0):
    """Noisy evidence that leans towards one intention."""
    rng = np.random.default_rng(seed)
    log_p = spread * rng.normal(size=(length, n))
    log_p[:, rng.integers(n)] += spread / 2
    return 0.9 * np.exp(log_p - log_p.max(axis=1, keepdims=True))


def brute_force(p, alpha):
    """Mean, 5% and 95% quantile (3×N), by listing every way to hand the steps to intentions."""
    length, n = p.shape
    weights = Counter()
    for owners in itertools.product(range(n), repeat=length):
        weights[tuple(np.bincount(owners, minlength=n))] += p[range(length), owners].prod()
    shapes = alpha + np.array(list(weights))
    weights = np.array(list(weights.values())) * special.gamma(shapes).prod(axis=1)
    weights /= weights.sum()
    total = n * alpha + length

    def quantile(a, level):
        return optimize.brentq(lambda x: weights @ special.betainc(a, total - a, x) - level, 0, 1)

    quantiles = [[quantile(a, level) for a in shapes.T] for level in (0.05, 0.95)]
    return np.array([weights @ shapes / total, *quantiles])


def dirichlet(shapes):
    beta = stats.beta(shapes, np.sum(shapes) - shapes)
    return np.array([beta.mean(), beta.ppf(0.05), beta.ppf(0.95)])


def two_teams(p, sizes, alpha):
    """The summary for teams of identical networks, by quadrature. `p` has a column per team.

    A member's share is its team's, times an independent Beta.
    """
    edges = np.linspace(0, 1, 4001)
    first = (edges[1:] + edges[:-1]) / 2
    log_likelihood = np.log(np.outer(p[:, 0], first) + np.outer(p[:, 1], 1 - first)).sum(axis=0)
    total = stats.beta(alpha * sizes[0], alpha * sizes[1])
    # From the nearer end, where the differences keep their digits.
    prior = np.where(first < total.median(), np.diff(total.cdf(edges)), -np.diff(total.sf(edges)))
    weights = prior * special.softmax(log_likelihood)
    weights /= weights.sum()

    def member(team, size):
        def excess(x, level):
            if size == 1:
                return weights[team < x].sum() - level
            return weights @ stats.beta.cdf(x / team, alpha, alpha * (size - 1)) - level

        ends = [optimize.brentq(excess, 0, 1, args=(level,)) for level in (0.05, 0.95)]
        return [weights @ team / size, *ends]

    return np.repeat([member(first, sizes[0]), member(1 - first, sizes[1])], sizes, axis=0).T


def summary(posteriors, sequence=0, fraction=-1):
    found = (posteriors.share_mean, posteriors.share_q05, posteriors.share_q95)
    return np.array([values[sequence, fraction] for values in found])


def assert_close(found, expected, *, mean=0.06, quantile=0.3):
    """The limits are in posterior standard deviations: about four of Stan's standard errors."""
    deviation = np.maximum((expected[2] - expected[1]) / 3.3, np.abs(expected[0] - expected[1]) / 2)
    errors = (np.abs(found - expected) / deviation).max(axis=1)
    assert errors[0] < mean, errors
    assert errors[1:].max() < quantile, errors
