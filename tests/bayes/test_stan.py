import json

import numpy as np
import pytest
from scipy import stats

from intentinf import InputError, IntentinfError, infer
from intentinf.bayes.config import StanConfig
from intentinf.bayes.stan.diagnostics import diagnose, import_arviz
from intentinf.environment import shipped
from tests.bayes.exact import assert_close, brute_force, dirichlet, random_evidence, summary

PLAIN = shipped("stan_models") / "plain.stan"


@pytest.mark.parametrize("alpha", [0.1, 0.5, 1.0, 5.0])
@pytest.mark.parametrize("n", [2, 4])
def test_every_prefix_matches_brute_force(n, alpha):
    evidence = [random_evidence(length, length, n, spread=2.0) for length in (1, 6, 3)]
    evidence[1][2, 0], evidence[1][3, 1] = 0.0, 1e-320
    posteriors = infer(evidence, (0.5, 1.0), alpha, StanConfig(draws=4000))
    assert not posteriors.flagged.any()
    for (sequence, fraction), steps in np.ndenumerate(posteriors.n_observed):
        expected = brute_force(evidence[sequence][:steps], alpha)
        assert_close(summary(posteriors, sequence, fraction), expected)


def test_a_long_run_of_identical_networks_leaves_the_prior():
    posteriors = infer([np.full((1000, 4), 0.1)], (1.0,))
    assert not posteriors.flagged.any()
    assert_close(summary(posteriors), dirichlet(np.ones(4)))


def test_simulation_based_calibration():
    """With shares drawn from the prior, the truth's rank among the draws is uniform."""
    rng = np.random.default_rng(0)
    alpha, truths, evidence = 0.7, [], []
    for _ in range(200):
        share, networks = rng.dirichlet(np.full(3, alpha)), rng.dirichlet(np.full(5, 0.4), (12, 3))
        actions = [rng.choice(5, p=share @ step) for step in networks]
        truths.append(share)
        evidence.append(networks[range(12), :, actions])

    def p_value(assumed_alpha):
        config = StanConfig(chains=2, warmup=150, draws=150, retries=0)
        draws = infer(evidence, (1.0,), assumed_alpha, config).draws["share"]
        draws = draws.sel(sequence=[str(number) for number in range(200)]).to_numpy()
        ranks = (draws < np.array(truths)).mean(axis=(0, 1))
        counts = [np.histogram(column, bins=8, range=(0, 1))[0] for column in ranks.T]
        return stats.chisquare(counts, axis=1).pvalue.min()

    assert p_value(alpha) > 0.002
    assert p_value(4 * alpha) < 1e-6


@pytest.mark.parametrize("n_draws", [200, 201])
def test_diagnostics_are_those_of_arviz_for_each_variable(n_draws):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(4, 4, n_draws))
    draws[1, 0] += 1  # one chain elsewhere
    draws[2, 0] *= 3  # one chain wider
    draws[3] = np.round(draws[3].cumsum(axis=1))  # slow, with ties
    az = import_arviz()
    for variable, found in zip(draws, np.transpose(diagnose(draws)), strict=True):
        expected = [
            az.rhat(variable, method="rank"),
            az.ess(variable, method="bulk"),
            az.ess(variable, method="tail", prob=(0.05, 0.95)),
        ]
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_failed_check_is_sampled_again_and_flagged_if_it_still_fails():
    evidence = [random_evidence(0, 10, 3)]
    hopeless = infer(evidence, (1.0,), sampler=StanConfig(draws=20, retries=1))
    assert hopeless.resampled.all()
    assert hopeless.flagged.all()

    # Steps this large diverge, until a retry shortens them.
    careless = StanConfig(adapt_delta=0.11, retries=0)
    first = infer(evidence, (1.0,), sampler=careless)
    assert first.flagged.all()
    assert first.convergence()["divergences"] > 0
    careless.retries = 2
    mended = infer(evidence, (1.0,), sampler=careless)
    assert mended.resampled.all()
    assert not mended.flagged.any()
    assert mended.convergence()["divergences"] == 0
    assert mended.convergence()["max_rhat"] < 1.01


def test_the_worst_whole_sequences_keep_their_draws(tmp_path):
    evidence = [random_evidence(seed, 8, 2) for seed in range(7)]
    evidence.append(evidence[0])
    config = StanConfig(keep_draws=5, warmup=200, draws=300, retries=0, min_ess=0, max_rhat=2.0)
    posteriors = infer(evidence, (0.5, 1.0), sampler=config, intentions=["tea", "café"])
    posteriors.save_draws(tmp_path / "draws.nc")
    az = import_arviz()
    share = az.from_netcdf(tmp_path / "draws.nc").posterior["share"].load()

    assert dict(share.sizes) == {"chain": 4, "draw": 300, "sequence": 5, "intention": 2}
    assert list(share["intention"]) == ["tea", "café"]
    kept = share["sequence"].to_numpy().astype(int)
    worst = posteriors.rhat[:, -1].max(axis=1)
    np.testing.assert_array_equal(worst[kept], np.sort(worst)[::-1][:5])
    means = share.mean(["chain", "draw"])
    np.testing.assert_allclose(means, posteriors.share_mean[kept, -1], atol=1e-5)
    rhat = az.rhat(share.to_dataset(), method="rank")["share"]
    np.testing.assert_allclose(rhat, posteriors.rhat[kept, -1], atol=1e-3)
    assert json.loads(json.dumps(posteriors.convergence()))["max_rhat"] == posteriors.rhat.max()


def test_the_plain_program_is_the_same_model():
    evidence = [random_evidence(length, length, 3) for length in (2, 6)]
    posteriors = infer(evidence, (1.0,), 2.0, StanConfig(stan_file=str(PLAIN), draws=4000))
    for sequence, p in enumerate(evidence):
        assert_close(summary(posteriors, sequence), brute_force(p, 2.0))


def test_a_users_program_is_the_one_that_runs_and_its_errors_are_shown(tmp_path):
    program = tmp_path / "mön modèle.stan"
    source = PLAIN.read_text().replace("rep_vector(alpha, N)", "linspaced_vector(N, 1, N)")
    check = 'transformed data { if (alpha > 5) reject("alpha must not be ", alpha); }\nparameters'
    program.write_text(source.replace("parameters", check))
    config = StanConfig(stan_file=str(program))
    posteriors = infer([np.ones((2, 3))], (1.0,), sampler=config)
    assert_close(summary(posteriors), dirichlet(np.array([1, 2, 3])))
    with pytest.raises(IntentinfError, match=r"Stan failed .*alpha must not be 6"):
        infer([np.ones((2, 3))], (1.0,), 6.0, config)


def test_a_program_that_does_not_compile_shows_the_compilers_message(tmp_path):
    program = tmp_path / "broken.stan"
    program.write_text(PLAIN.read_text().replace("dirichlet", "dirichlett"))
    with pytest.raises(InputError, match=r"(?s)cannot compile.*dirichlett"):
        infer([np.ones((2, 3))], sampler=StanConfig(stan_file=str(program)))
