import csv

import numpy as np
import pandas as pd
import pytest

from intentinf.reporting.spreadsheet import escape, read_csv, unescape, write_csv


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", "＝1"])
def test_a_formula_is_made_text_in_cells_and_headings(text, tmp_path):
    write_csv(pd.DataFrame({text: [text]}), tmp_path / "a.csv")
    assert cells(tmp_path / "a.csv") == [[f"'{text}"], [f"'{text}"]]


@pytest.mark.parametrize("text", ["007", "NA", "-1", "+3.5", "-1e-3", "-", "a=b", "'tis", "茶", ""])
def test_ordinary_text_is_untouched(text, tmp_path):
    write_csv(pd.DataFrame({"id": [text], "n": [-2.5]}), tmp_path / "a.csv")
    assert cells(tmp_path / "a.csv")[1] == [text, "-2.5"]


def test_any_text_and_number_comes_back(tmp_path):
    rng = np.random.default_rng(0)
    alphabet = list("''=+-@\t\r\n \",1a.茶")
    texts = ["".join(rng.choice(alphabet, rng.integers(5))) for _ in range(3000)]
    assert [unescape(escape(text)) for text in texts] == texts

    frame = pd.DataFrame({"=id": texts, "probability": rng.random(3000), "rhat": np.nan})
    frame["user"] = pd.Categorical(texts)
    write_csv(frame, tmp_path / "a.csv")
    pd.testing.assert_frame_equal(read_csv(tmp_path / "a.csv"), frame.astype({"user": str}))


def test_a_table_without_rows_keeps_its_headings(tmp_path):
    write_csv(pd.DataFrame({"id": ["a"], "n": [1]}).head(0), tmp_path / "a.csv")
    assert cells(tmp_path / "a.csv") == [["id", "n"]]
