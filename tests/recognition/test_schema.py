"""A model reads new logs as it read the one that it learnt from."""

import numpy as np
import pandas as pd
import pytest

import intentinf

READING = {"sequence_column": "visit", "action_column": "verb", "order_column": "click_no"}


def shuffled_log(seed=0, **columns):
    """Only the order of the actions tells the goal."""
    rows = [
        (f"v{seed}-{number}", goal, click, verb)
        for number, goal in enumerate(["abc", "cba"] * 10)
        for click, verb in enumerate(goal)
    ]
    log = pd.DataFrame(rows, columns=["visit", "goal", "click_no", "verb"])
    return log.sample(frac=1, random_state=seed).assign(**columns)


def accuracy(rows):
    best = rows.loc[rows.groupby("sequence_id")["probability"].idxmax()]
    return (best["intention"] == best["true_intention"]).mean()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    intentinf.fit(shuffled_log(), model="ngram", **READING).save(folder)
    return intentinf.load(folder)


def test_the_saved_columns_win_over_known_names(model):
    assert accuracy(model.predict(shuffled_log(1, action="a", step=0, session="s"))) == 1


def test_the_header_of_a_file_is_found_by_them(model, tmp_path):
    text = shuffled_log(1).rename(columns=str.upper).to_csv(index=False)
    (tmp_path / "new.csv").write_text(f"one,two,three,four,five\n{text}")
    assert accuracy(model.predict(tmp_path / "new.csv")) == 1


def test_a_missing_column_is_found_as_in_any_log_and_that_is_said(model, caplog):
    assert accuracy(model.predict(shuffled_log(1).rename(columns={"click_no": "step"}))) == 1
    assert "order column, 'click_no', is not in this log; 'step' is used" in caplog.text
    model.predict(shuffled_log(1).drop(columns="click_no"))
    assert "no column is used instead" in caplog.text


def test_the_caller_overrides(model):
    log = shuffled_log(1, backwards=lambda log: -log["click_no"])
    assert accuracy(model.predict(log, order_column="backwards")) == 0


def test_a_declined_column_stays_declined_and_hides_no_other():
    log = shuffled_log().sort_values("click_no").rename(columns={"click_no": "n"})
    log["time"] = np.random.default_rng(0).random(len(log))
    model = intentinf.fit(log, model="ngram", **READING | {"order_column": ""})
    assert accuracy(model.predict(log)) == 1
    assert accuracy(model.predict(log.rename(columns={"n": "step"})[::-1])) == 1


def test_a_doubtful_column_stays_doubtful_unless_it_was_named():
    log = shuffled_log().rename(columns={"click_no": "time"})
    columns = {"sequence_column": "visit", "action_column": "verb", "model": "ngram"}
    assert accuracy(intentinf.fit(log, order_column="time", **columns).predict(log)) == 1
    with pytest.raises(intentinf.InputError, match="neither a step number"):
        intentinf.fit(log.sort_values("time"), **columns).predict(log)


def test_separators_and_kept_rows_are_saved_too():
    log = pd.DataFrame({"goal": ["ab", "ba"] * 4, "path": ["a/b", "b/a"] * 4, "ok": "yes"})
    options = {"action_column": "path", "action_separator": "/", "keep": {"ok": "yes"}}
    rows = intentinf.fit(log, model="ngram", **options).predict(log.assign(ok=["yes", "no"] * 4))
    assert rows["n_observed"].tolist() == [2] * 4 * 2


def test_what_the_reader_changed_reaches_a_python_caller(caplog):
    log = shuffled_log()
    log["verb"] = ["Open", *["open"] * (len(log) - 1)]
    intentinf.fit(log, model="ngram", **READING)
    warnings = " ".join(
        record.message for record in caplog.records if record.levelname == "WARNING"
    )
    assert "differ only in case" in warnings
    assert "Sorted by 'click_no'" in warnings
