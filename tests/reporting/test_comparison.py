import statistics

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from intentinf.reporting.comparison import Entry, rank, write_comparison
from intentinf.reporting.spreadsheet import read_csv


def variant(folder, validation, accuracy, losses=None, people=None, content="", **overrides):
    name = ",".join(f"{key}={value}" for key, value in overrides.items())
    scores = {"accuracy": accuracy, "log_loss": 1 - accuracy}
    if losses is None and validation is not None:
        losses = np.full(4, validation)
    table = None if losses is None else pd.DataFrame({"log_loss": losses})
    if table is not None:
        ids = table.index.map("s{:03}".format)
        table = table.assign(sequence_id=ids, person=table.index if people is None else people)
    metrics = {
        "validation_score": validation,
        "overall": scores,
        "by_fraction": [{"fraction": 0.5, **scores}, {"fraction": 1.0, **scores}],
    }
    return Entry(name, overrides, metrics, folder / name, "kitchen.csv", content, table)


def test_seeds_fold_and_validation_alone_ranks(tmp_path, capsys):
    write_comparison(
        [
            variant(tmp_path, 0.5, 0.99, model="lstm", seed="0"),
            variant(tmp_path, None, 1.0, model="paper", seed="0"),
            variant(tmp_path, 0.2, 0.8, model="[gru]<i>", seed="0"),
            variant(tmp_path, 0.3, 0.9, model="[gru]<i>", seed="1"),
        ],
        tmp_path,
    )
    table = read_csv(tmp_path / "comparison.csv", ["accuracy", "accuracy_sd"])
    assert list(table["variant"]) == ["model=[gru]<i>", "model=lstm", "model=paper"]
    assert list(table["rank"]) == ["1", "2", ""]
    assert list(table["seeds"]) == ["2", "1", "1"]
    assert table["accuracy"][0] == pytest.approx(0.85)
    assert table["accuracy_sd"][0] == pytest.approx(statistics.stdev([0.8, 0.9]))

    printed, page = capsys.readouterr().out, (tmp_path / "comparison.html").read_text("utf-8")
    assert "model=[gru]<i>" in printed
    assert "0.250 ± 0.071" in printed
    assert "85.0% ± 7.1%" in page
    assert "<i>" not in page
    assert "<title>Comparison on kitchen.csv" in page
    assert r"model={[}gru{]}\textless{}i" in (tmp_path / "comparison.tex").read_text("utf-8")
    assert 'href="./model%3Dlstm%2Cseed%3D0/report.html"' in page


def test_each_data_set_has_its_own_ranking(tmp_path):
    scores = {("easy", "a"): 0.1, ("easy", "b"): 0.2, ("hard", "a"): 0.9, ("hard", "b"): 0.8}
    table = rank(
        [variant(tmp_path, s, 0.5, content=d, dataset=d, model=m) for (d, m), s in scores.items()]
    )
    winners = table[table["rank"] == 1]["variant"]
    assert list(winners) == ["dataset=easy model=a", "dataset=hard model=b"]


def test_variants_without_any_score_are_still_listed(tmp_path):
    variants = [Entry(f"seed={k}", {"seed": str(k)}, {}, tmp_path / str(k)) for k in range(2)]
    write_comparison(variants, tmp_path)
    assert list(read_csv(tmp_path / "comparison.csv")["seeds"]) == ["2"]


def test_a_lead_is_judged_over_people(tmp_path):
    """Each person's 50 sequences go together, so 300 of them are no better than six."""
    people, random = np.repeat(range(6), 50), np.random.default_rng(0)
    base = random.uniform(0.5, 1, 300)
    losses = {
        "leader": base,
        "near": base + np.array([0.2, -0.1, 0.1, -0.15, 0.1, 0.0])[people],
        "far": base + random.normal(0.3, 0.1, 300),
    }
    entries = [variant(tmp_path, v.mean(), 0.5, v, people, model=k) for k, v in losses.items()]
    table = rank(entries)
    assert list(table["verdict"]) == ["too close to call", "too close to call", "worse"]
    by_person = (losses[name].reshape(6, 50).mean(axis=1) for name in ("near", "leader"))
    found = table.loc[1, ["behind_leader_low", "behind_leader_high"]].tolist()
    assert found == pytest.approx(list(ttest_rel(*by_person).confidence_interval(0.9)))
    assert list(rank(entries[::2])["verdict"]) == ["best", "worse"]
    write_comparison(entries, tmp_path)
    assert 'class="best"' not in (tmp_path / "comparison.html").read_text("utf-8")


def test_scores_of_other_sequences_are_not_ranked(tmp_path):
    table = rank([variant(tmp_path, 1 / n, 0.5, np.full(n, 1 / n), folds=n) for n in (4, 16)])
    assert table["rank"].isna().all()
    assert set(table["verdict"]) == {"scored on other sequences"}
