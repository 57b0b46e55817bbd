import subprocess
import sys

import numpy as np
import pytest
import torch

from intentinf import InputError, infer
from intentinf.bayes.config import FilterConfig, StanConfig
from intentinf.bayes.filter.particles import island_error
from intentinf.bayes.filter.refinement import share_of
from tests.bayes.exact import (
    assert_close,
    brute_force,
    dirichlet,
    random_evidence,
    summary,
    two_teams,
)

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def filtered(p, alpha=1.0, **settings):
    posteriors = infer([p], (1.0,), alpha, FilterConfig(**settings))
    assert not posteriors.flagged.any()
    return summary(posteriors)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("alpha", [0.05, 0.5, 1.0, 7.0])
@pytest.mark.parametrize(("length", "n"), [(1, 2), (10, 2), (7, 3), (5, 5), (2, 50)])
def test_short_sequences_are_exact(length, n, alpha, device):
    p = random_evidence(length, length, n)
    np.testing.assert_allclose(filtered(p, alpha, device=device), brute_force(p, alpha), atol=5e-4)


@pytest.mark.parametrize("budget", [4096, 0])
def test_every_prefix_of_a_batch_matches_brute_force(budget):
    evidence = [random_evidence(length, length, 3) for length in (6, 1, 4, 7)]
    posteriors = infer(evidence, sampler=FilterConfig(exact_budget=budget))
    for (sequence, fraction), steps in np.ndenumerate(posteriors.n_observed):
        expected = brute_force(evidence[sequence][:steps], 1.0)
        assert_close(summary(posteriors, sequence, fraction), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("alpha", [0.1, 0.3, 1.0, 5.0, 1e4])
@pytest.mark.parametrize(("length", "n"), [(3, 20), (12, 6), (30, 4), (80, 3), (600, 2)])
def test_particles_match_enumeration(length, n, alpha, device):
    p = random_evidence(length, length, n)
    exact = filtered(p, alpha, exact_budget=10_000)
    assert_close(filtered(p, alpha, exact_budget=0, device=device), exact)


@pytest.mark.parametrize(
    ("length", "n", "alpha"),
    [(15, 24, 1.0), (40, 50, 0.5), (150, 50, 2.0), (30, 7, 0.5), (300, 7, 1.0), (2000, 3, 1.0)],
)
def test_matches_a_long_stan_run(length, n, alpha):
    p = random_evidence(n, length, n)
    stan = infer([p], (1.0,), alpha, StanConfig(warmup=500, draws=4000))
    assert_close(filtered(p, alpha), summary(stan))


@pytest.mark.parametrize("nothing", [0.0, 1e-300])
@pytest.mark.parametrize("alpha", [0.1, 1.0, 3.0])
@pytest.mark.parametrize(("length", "n"), [(9, 3), (12, 10), (2000, 2), (2000, 50)])
def test_steps_that_only_one_intention_explains_are_counts(length, n, alpha, nothing):
    owners = np.random.default_rng(0).integers(n - 1, size=length)
    p = np.where(owners[:, None] == np.arange(n), 0.5, nothing)
    assert_close(filtered(p, alpha), dirichlet(alpha + np.bincount(owners, minlength=n)))


def test_the_scale_of_a_row_changes_nothing():
    log_p = np.log(random_evidence(0, 25, 6))
    scaled = log_p - np.linspace(0, 5000, 25)[:, None]
    plain, tiny = (infer([rows], sampler="filter", log=True) for rows in (log_p, scaled))
    assert_close(summary(tiny), summary(plain))


@pytest.mark.parametrize("alpha", [0.2, 1.0, 4.0])
@pytest.mark.parametrize(("length", "n"), [(20, 3), (20, 50), (500, 7)])
def test_identical_networks_leave_the_prior(length, n, alpha):
    p = np.repeat(random_evidence(0, length, 1), n, axis=1)
    assert_close(filtered(p, alpha), dirichlet(np.full(n, alpha)))


@pytest.mark.parametrize("alpha", [0.5, 1.0])
@pytest.mark.parametrize("sizes", [(2, 2), (1, 6), (4, 6)])
def test_teams_of_identical_networks(sizes, alpha):
    p = random_evidence(1, 200, 2, spread=2.0)
    assert_close(filtered(np.repeat(p, sizes, axis=1), alpha), two_teams(p, sizes, alpha))


@pytest.mark.parametrize("alpha", [0.1, 0.5, 1.0])
@pytest.mark.parametrize("early", [0.0, 1e-300, 0.01, 0.2])
@pytest.mark.parametrize(("half", "sizes"), [(8, (1, 9)), (150, (1, 4)), (1000, (1, 1))])
def test_an_intention_that_is_ruled_out_early_returns_late(half, sizes, early, alpha):
    p = np.repeat([[early, 1.0], [1.0, 0.05]], half, axis=0)
    assert_close(filtered(np.repeat(p, sizes, axis=1), alpha), two_teams(p, sizes, alpha))


@pytest.mark.parametrize(("length", "n"), [(8, 6), (30, 4)], ids=["filtered", "weighed"])
def test_the_error_estimate_is_honest_and_follows_the_tolerance(length, n):
    evidence = [random_evidence(seed, length, n) for seed in range(40)]
    exact = infer(evidence, (1.0,), sampler=FilterConfig(exact_budget=10_000))
    assert not exact.error.any()
    deviation = (exact.share_q95 - exact.share_q05) / 3.3
    for tolerance in (0.02, 0.004):
        found = infer(evidence, (1.0,), sampler=FilterConfig(exact_budget=0, tolerance=tolerance))
        actual = np.sqrt(np.mean(((found.share_mean - exact.share_mean) / deviation) ** 2))
        assert found.error.max() <= tolerance
        assert 0.2 < actual / found.error.mean() < 1.6


def test_a_leader_among_many_that_starts_vaguely_needs_few_particles():
    p = np.array([[1, 0.05]] * 25 + [[1, 1e-4]] * 10)
    found = filtered(np.repeat(p, (1, 99), axis=1), max_particles=4096)
    assert_close(found, two_teams(p, (1, 99), 1.0))


@pytest.mark.parametrize(("length", "rivals"), [(150, 0.7), (150, 0.65), (80, 0.5)])
def test_a_leader_among_many_faint_rivals_is_right_or_flagged(length, rivals):
    p = np.tile([1, rivals], (length, 1))
    evidence, exact = np.repeat(p, (1, 49), axis=1), two_teams(p, (1, 49), 1.0)
    assert_close(filtered(evidence), exact)
    hurried = infer([evidence], (1.0,), sampler=FilterConfig(max_particles=2048))
    assert hurried.flagged.all()


def test_one_bad_intention_among_many_is_not_averaged_away():
    means = torch.zeros(1, 50, 8)
    means[0, 0] = torch.tensor([1.0, -1.0] * 4)
    error = island_error(means, torch.full((1, 8), 1 / 8), torch.zeros(1, 50), torch.ones(1, 50))
    assert error.item() == pytest.approx(means[0, 0].std().item() / 8**0.5 / 2)


def test_too_few_particles_are_flagged():
    posteriors = infer([random_evidence(0, 60, 9)], sampler=FilterConfig(max_particles=64))
    assert posteriors.flagged[0, -1]
    assert posteriors.convergence()["flagged"] == posteriors.flagged.sum()


def test_a_row_of_zeros_is_refused_by_position():
    evidence = [random_evidence(0, 5, 3), random_evidence(1, 5, 3)]
    evidence[1][3] = 0
    with pytest.raises(InputError, match="Sequence 1, step 3: every intention"):
        infer(evidence, sampler="filter")


def test_a_window_gives_the_batch_answer():
    p = random_evidence(0, 6, 3)
    np.testing.assert_allclose(share_of(np.log(p), 0.7), brute_force(p, 0.7), atol=5e-4)
    np.testing.assert_allclose(share_of(p[:0], 2.0), dirichlet(np.full(3, 2.0)), atol=5e-4)
    long = random_evidence(0, 50, 10)
    assert_close(np.array(share_of(np.log(long), 1.0)), filtered(long, tolerance=0.005))


def test_the_filter_imports_no_stan_and_no_arviz():
    code = (
        "import sys, intentinf; intentinf.infer([[[.1, .2]]], sampler='filter');"
        "sys.exit(bool({'arviz', 'cmdstanpy', 'rattler'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_named():
    with pytest.raises(InputError, match="no GPU"):
        filtered(random_evidence(0, 3, 2), device="cuda")
