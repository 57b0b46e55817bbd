"""The pooled model, on studies that are simulated from it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import softmax

from intentinf import InputError, infer
from intentinf.bayes.config import StanConfig
from intentinf.bayes.stan.toolchain import stan_source

SPREAD, N, USERS, REPEATS, LENGTH = 0.7, 3, 8, 5, 30
POOLING = StanConfig(pool_by="user", warmup=400, draws=500, min_ess=200, max_rhat=1.03)


@pytest.fixture(scope="module")
def study():
    random = np.random.default_rng(0)
    centres, evidence, rows = random.dirichlet(np.ones(N), (USERS, N)), [], []
    for user, label, _ in np.ndindex(USERS, N, REPEATS):
        share = softmax(np.log(centres[user, label]) + SPREAD * random.normal(size=N))
        networks = random.dirichlet(np.full(8, 0.2), (LENGTH, N))
        actions = [random.choice(8, p=share @ step) for step in networks]
        evidence.append(networks[range(LENGTH), :, actions])
        rows.append({"user": f"u{user}", "true_intention": str(label)})
    table = pd.DataFrame(rows)
    return centres, evidence, table, infer(evidence, (0.2, 1), sampler=POOLING, sequences=table)


def test_simulated_parameters_are_recovered(study):
    centres, *_, posteriors = study
    pooled, truth = posteriors.pooled, centres.reshape(-1, 1, N)
    mean, low, high = np.moveaxis(pooled.group_share, -1, 0)
    assert 0.8 < np.mean((low < truth) & (truth < high)) < 0.98
    assert np.abs(mean - truth)[:, 1].mean() < 0.07
    assert (high - low)[:, 1].mean() < 0.85 * (high - low)[:, 0].mean()
    spread = pooled.by_variable().set_index("variable").loc["spread"]
    assert 0.4 < spread["q05"] < SPREAD < spread["q95"] < 1
    assert pooled.convergence()["flagged"] == pooled.convergence()["divergences"] == 0


def test_nothing_that_is_scored_has_seen_a_label(study):
    _, evidence, table, posteriors = study
    plain = infer(evidence, (0.2, 1), sampler="filter", sequences=table)
    pd.testing.assert_frame_equal(posteriors.to_frame(), plain.to_frame())


def test_all_parameters_are_saved(study, tmp_path):
    posteriors = study[-1]
    posteriors.save_draws(tmp_path / "draws.nc")
    with xr.open_datatree(tmp_path / "draws.nc", engine="h5netcdf") as tree:
        draws = tree["posterior"].to_dataset().load()
    assert set(draws) == {"z", "spread", "deviation", "group_share", "share"}
    assert set(draws) == set(posteriors.pooled.parameters["variable"])
    own = draws["group_share"].where((draws["group"] == "u1") & (draws["true_intention"] == "2"))
    means = own.mean(["chain", "draw", "cell"])
    np.testing.assert_allclose(means, posteriors.pooled.group_share[5, -1, :, 0], atol=1e-5)


def test_a_users_program_gets_the_whole_study_with_its_indices(study, tmp_path):
    _, evidence, table, _ = study
    data = stan_source(None, "pooled.stan").decode().partition("transformed data")[0]
    (tmp_path / "own.stan").write_text(
        data + "parameters { vector[G] skill; } model { for (j in 1:P) "
        "skill[group[j]] ~ normal(group[j] + 10 * intention[j] + L[j], 1); }"
    )
    config = replace(POOLING, stan_file=str(tmp_path / "own.stan"))
    pooled = infer(evidence, (0.5,), sampler=config, sequences=table).pooled
    assert pooled.group_share is None
    np.testing.assert_allclose(pooled.parameters["mean"], np.arange(1, 9) + 20 + 15, atol=0.05)


@pytest.mark.parametrize(
    ("n", "columns", "message"),
    [
        (7000, {"user": "u", "true_intention": "0"}, "at most 20,000 sequences"),
        (3, {"user": "u"}, "labelled sequences"),
    ],
)
def test_a_study_that_cannot_be_pooled_is_refused(n, columns, message):
    with pytest.raises(InputError, match=message):
        infer([np.ones((1, 3))] * n, sampler=POOLING, sequences=pd.DataFrame([columns] * n))
