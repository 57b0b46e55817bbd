"""Reading and comparing result folders."""

import json

import pandas as pd

from intentinf.reporting.spreadsheet import read_csv

COLUMNS = [
    *("sequence_id", "user", "split", "true_intention", "fraction", "n_observed", "intention"),
    *("probability", "share_mean", "share_q05", "share_q95", "rhat", "ess_bulk"),
]


def posteriors(folder):
    return read_csv(folder / "posteriors.csv")


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text("utf-8"))


def assert_same_result(folder, other):
    pd.testing.assert_frame_equal(posteriors(folder), posteriors(other), check_exact=True)
    assert metrics(folder) | {"timings": {}} == metrics(other) | {"timings": {}}


def contents(folder):
    """Every file but the working ones, to show that nothing changed."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        path: path.read_bytes() for path in files if "work" not in path.relative_to(folder).parts
    }
