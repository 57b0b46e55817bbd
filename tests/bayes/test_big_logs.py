"""Past `max_posteriors`, the filter stands in for Stan."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from intentinf import infer
from intentinf.bayes.config import InferenceConfig, StanConfig
from intentinf.bayes.evidence_file import load_evidence, save_evidence
from intentinf.bayes.filter.refinement import FilterSampler
from intentinf.bayes.own_evidence import evidence_from_arrays
from intentinf.bayes.sampling import Sampling, sampler_of
from tests.bayes.exact import brute_force, random_evidence

QUICK = StanConfig(warmup=200, draws=300, retries=0, min_ess=0, max_rhat=2.0, max_posteriors=13)
ARRAYS = [random_evidence(seed, 4, 3) for seed in range(60)]
TABLE = pd.DataFrame({"split": ["a"] * 54 + ["b"] * 6, "true_intention": [0, 1, 2] * 20})


def test_stan_takes_whole_sequences_of_every_split_and_intention_and_the_filter_the_rest():
    posteriors = infer(ARRAYS, (0.5, 1), sampler=QUICK, sequences=TABLE)
    rows = posteriors.to_frame()
    by_stan = rows[rows["sampler"] == "stan"]
    assert by_stan.groupby(["split", "true_intention"]).size().tolist() == [2 * 3] * 6
    assert by_stan["sequence_id"].nunique() == posteriors.draws.sizes["sequence"] == 6
    assert (rows["rhat"].isna() == (rows["sampler"] == "filter")).all()
    expected = [brute_force(p, 1.0)[0] for p in ARRAYS]
    np.testing.assert_allclose(posteriors.share_mean[:, -1], expected, atol=0.03)
    check = posteriors.convergence()["filter_check"]
    assert (check["posteriors"], check["agrees"]) == (12, True)
    assert 0 < check["largest_gap"] < 0.03


def test_the_check_finds_a_filter_that_is_wrong(monkeypatch):
    sample = FilterSampler.sample
    monkeypatch.setattr(FilterSampler, "sample", lambda own, p, _, rng: sample(own, p, 3.0, rng))
    assert not infer(ARRAYS, (0.5, 1), sampler=QUICK).filter_check.agrees


@pytest.mark.parametrize("most", [1, 3])
def test_a_limit_below_one_sequence_holds(most):
    posteriors = infer(ARRAYS[:2], sampler=replace(QUICK, max_posteriors=most))
    assert posteriors.filter_check.posteriors == most


def test_shards_keep_the_draws_of_few_more_sequences_than_are_saved():
    evidence = evidence_from_arrays([random_evidence(seed, 4, 3) for seed in range(3000)])
    sampling = Sampling(evidence, InferenceConfig([1]), sampler_of("stan"), 0)
    kept = sum(sampling.shard(number).n_drawn for number in range(len(sampling.members)))
    assert 200 <= kept < 400


def test_one_long_cell_does_not_widen_all_the_others(tmp_path):
    table = TABLE.assign(note=["é" * 20_000, *["x"] * 59])
    save_evidence(evidence_from_arrays(ARRAYS, sequences=table), tmp_path / "evidence.npz")
    assert (tmp_path / "evidence.npz").stat().st_size < 100_000
    assert load_evidence(tmp_path / "evidence.npz").table["note"].tolist() == table["note"].tolist()
