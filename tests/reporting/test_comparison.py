import statistics

import pytest

from intentinf.reporting.comparison import Entry, rank, write_comparison
from intentinf.reporting.spreadsheet import read_csv


def variant(folder, validation, accuracy, **overrides):
    name = ",".join(f"{key}={value}" for key, value in overrides.items())
    scores = {"accuracy": accuracy, "log_loss": 1 - accuracy}
    metrics = {
        "validation_score": validation,
        "overall": scores,
        "by_fraction": [{"fraction": 0.5, **scores}, {"fraction": 1.0, **scores}],
    }
    return Entry(name, overrides, metrics, folder / name)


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
    assert 'href="./model%3Dlstm%2Cseed%3D0/report.html"' in page


def test_each_data_set_has_its_own_ranking(tmp_path):
    scores = {("easy", "a"): 0.1, ("easy", "b"): 0.2, ("hard", "a"): 0.9, ("hard", "b"): 0.8}
    table = rank([variant(tmp_path, s, 0.5, dataset=d, model=m) for (d, m), s in scores.items()])
    winners = table[table["rank"] == 1]["variant"]
    assert list(winners) == ["dataset=easy model=a", "dataset=hard model=b"]


def test_variants_without_any_score_are_still_listed(tmp_path):
    variants = [Entry(f"seed={k}", {"seed": str(k)}, {}, tmp_path / str(k)) for k in range(2)]
    write_comparison(variants, tmp_path)
    assert list(read_csv(tmp_path / "comparison.csv")["seeds"]) == ["2"]
