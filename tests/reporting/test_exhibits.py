from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

from intentinf.bayes.stan.diagnostics import rank_counts
from intentinf.reporting import share_figures, style
from intentinf.reporting.exhibits import make_exhibits
from intentinf.reporting.shares import SplitShares
from intentinf.reporting.spreadsheet import read_csv

SHARE = ["share_mean", "share_q05", "share_q95"]


@pytest.fixture(scope="module")
def two_splits(make_results):
    return make_results(n_test=60, splits=("test1", "../Test 1"), length=40)


@pytest.fixture(scope="module")
def saved(two_splits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exhibits")
    make_exhibits(two_splits, folder)
    return folder


@pytest.fixture(scope="module")
def rows(two_splits):
    return two_splits.posteriors.to_frame().query("split == 'test1'")


def test_each_split_has_its_figures_as_pdf_and_png(saved):
    names = ["scores_by_fraction", "confusion", "reliability", "telling_actions", "training_curves"]
    for kind in ("by_user", "other_sequences", "by_fraction"):
        names += [f"shares_{kind}_test1", f"shares_{kind}_test_1"]
    for suffix, start in ((".pdf", b"%PDF"), (".png", b"\x89PNG")):
        found = {path.stem: path.read_bytes()[:4] for path in saved.glob(f"figures/*{suffix}")}
        assert found == dict.fromkeys(names, start)


def test_shares_are_averaged_within_and_then_over_users(saved, rows):
    keys = ["true_intention", "fraction", "intention"]
    expected = rows.groupby([*keys, "user"])[SHARE].mean().groupby(keys).mean()
    found = read_csv(saved / "tables" / "shares_by_fraction_test1.csv").set_index(keys)
    pd.testing.assert_frame_equal(found.sort_index(), expected)


def test_doubtful_cases_match_their_definition(saved, rows):
    expected = {}
    for name, shares in rows.query("fraction == 1").groupby("sequence_id"):
        (true,) = shares.query("intention == true_intention").itertuples()
        others = shares.query("intention != true_intention")
        if others["share_mean"].max() > true.share_mean:
            expected[name] = "wrong"
        elif others["share_q95"].max() >= true.share_q05:
            expected[name] = "uncertain"
    found = read_csv(saved / "tables" / "doubtful_cases_test1.csv")
    assert dict(zip(found["sequence_id"], found["verdict"], strict=True)) == expected
    assert 0 < len(expected) < rows["sequence_id"].nunique()


@pytest.mark.parametrize("appendix", [False, True])
def test_a_users_points_are_their_first_sequence_or_their_others(two_splits, rows, appendix):
    (shares,) = (one for one in SplitShares.of(two_splits) if one.split == "test1")
    with style.house_style([]):
        tea = share_figures.shares_by_user(shares, "", appendix=appendix).figure.axes[0]
    chosen = rows.query("fraction == 1 and true_intention == 'tea' and intention == 'coffee'")
    chosen = chosen[chosen["user"].duplicated() == appendix].sort_values("user", kind="stable")
    intervals, means = tea.lines[2:4]
    assert [label.get_text() for label in tea.get_xticklabels()] == list(chosen["user"])
    np.testing.assert_allclose(means.get_ydata(), chosen["share_mean"])
    np.testing.assert_allclose(intervals.get_ydata().reshape(-1, 3)[:, :2], chosen[SHARE[1:]])


def test_rank_counts_agree_with_scipy():
    draws = np.random.default_rng(0).normal(np.arange(4)[:, None], size=(2, 4, 50))
    for counts, chains in zip(rank_counts(draws), draws, strict=True):
        ranks = rankdata(chains).reshape(chains.shape) - 1
        np.testing.assert_array_equal(counts, [np.histogram(r, 20, (0, 200))[0] for r in ranks])


def test_stan_adds_its_diagnostics_and_evidence_alone_is_enough(stan_results):
    exhibits = make_exhibits(replace(stan_results, sequences=None, curves={}), None)
    names = {chart.name for chart in exhibits.charts}
    assert {"convergence", "ranks"} <= names
    assert not {"telling_actions", "training_curves"} & names


@pytest.mark.parametrize("label", ["abcdefghij" * 5, "お茶を入れる" * 9])
def test_a_long_label_keeps_both_ends(label):
    short = style.short(f"A{label}Z", 20)
    assert (short[0], short[-1]) == ("A", "Z")
    assert 18 <= style.cell_len(short) <= 20
