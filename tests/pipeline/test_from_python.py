"""`evaluate` and `cross_validate` give what the command line gives."""

import json

import pandas as pd
import pytest

import intentinf
from intentinf.reporting.latex import write_latex
from tests.chains import rich_log
from tests.pipeline.commands import run
from tests.pipeline.results import metrics, posteriors

COMMON = ["dataset=events", "dataset.path=log.csv", "sampler=filter", "wandb.mode=disabled"]
COMMON += ["report.group_by=[Participant,hand]", "report.save_figures=false", "output_dir=out"]
QUICK = ["model=ngram", "trainer=quick", "sources=[counts]"]
GROUPS = ["Participant", "hand"]


@pytest.fixture
def log(tmp_path):
    log = rich_log(48)[["sequence_id", "intention", "action"]]
    number = pd.factorize(log["sequence_id"])[0] // 3
    log = log.assign(Participant=number % 4, Hand=number // 4 % 2)
    log.to_csv(tmp_path / "log.csv", index=False)
    return log


def assert_same(result, folder):
    ignored = {"timings": {}, "format_version": 2}
    assert json.loads(json.dumps(result.metrics)) | ignored == metrics(folder) | ignored
    columns = ["sequence_id", "fraction", "intention", "probability", "share_q95"]
    pd.testing.assert_frame_equal(result.posteriors[columns], posteriors(folder)[columns])


def test_evaluate_repeats_a_training_run_and_a_prediction(log, tmp_path):
    run(*COMMON, *QUICK, cwd=tmp_path).ok()
    model = intentinf.load(tmp_path / "out" / "model")
    result = intentinf.evaluate(model, log, group_by=GROUPS)
    assert len(result.metrics["baselines"]) == 3
    assert_same(result, tmp_path / "out")

    new = log.assign(sequence_id="new " + log["sequence_id"])
    new.to_csv(tmp_path / "log.csv", index=False)
    run(*COMMON, "task=predict", "model_dir=out/model", "output_dir=new", cwd=tmp_path).ok()
    assert_same(intentinf.evaluate(model, new, group_by=GROUPS), tmp_path / "new")


def test_cross_validation_is_ranked_by_its_own_scores_and_shows_in_a_notebook(log, tmp_path):
    sweep = ["task=cross_validate", "user_folds=each", "baselines=false", "model.order=1,3"]
    outcome = run("-m", *COMMON, *QUICK, *sweep, cwd=tmp_path).ok()
    options = {"model": "ngram", "trainer": "quick", "sources": ["counts"], "baselines": False}
    result = intentinf.cross_validate(log, folds="users", group_by=GROUPS, **options)
    assert_same(result, tmp_path / "out" / "model.order=3")
    assert pd.read_csv(tmp_path / "out" / "comparison.csv")["rank"].tolist() == [1, 2]
    assert "test" not in outcome.out.partition("Variants")[2].partition("Comparison")[0]
    assert result.metrics["validation_score"] == pytest.approx(
        result.metrics["overall"]["log_loss"]
    )
    assert result.metrics["group_differences"]["hand"][0]["people_in_both"] == 4

    accuracy = f"{result.metrics['overall']['accuracy']:.1%}"
    assert accuracy in result._repr_html_()
    assert accuracy in repr(result)
    assert "<svg" in result.figures["groups_hand"]._repr_svg_()
    result.figures["groups_hand"].save(tmp_path / "hands.pdf")
    assert (tmp_path / "hands.pdf").read_bytes().startswith(b"%PDF")
    assert "By <bdi>Participant" in result.report(tmp_path / "page.html").read_text("utf-8")


def test_a_column_that_varies_within_a_sequence_is_no_group(log):
    with pytest.raises(intentinf.InputError, match=r"'action'.*choose from .*Participant.*Hand"):
        intentinf.cross_validate(log, group_by="action")


def test_labels_stay_text_in_latex(tmp_path):
    table = pd.DataFrame({"a_b": [r"[x] 5% & \input{$y}"], "z": 0.5, "z_low": -0.25, "z_high": 1.0})
    write_latex(table, tmp_path / "table.tex", simulated=True)
    lines = (tmp_path / "table.tex").read_text("utf-8").splitlines()
    assert lines[2] == r"a b & z \\"
    assert lines[4] == (
        r"{[}x{]} 5\% \& \textbackslash{}input\{\$y\} & $0.500$ ($-0.250$, $1.000$) \\"
    )
    assert "Simulated data" in lines[-2]
