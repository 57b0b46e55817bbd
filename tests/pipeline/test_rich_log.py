import numpy as np

import intentinf
from intentinf.reporting.spreadsheet import read_csv
from tests.chains import recognised, rich_log
from tests.pipeline.commands import run
from tests.pipeline.results import metrics

QUICK = ["dataset=events", "dataset.path=log.csv", "sampler=none", "report.save_figures=false"]


def test_a_log_with_all_inputs_is_trained_on_explained_and_predicted(browser, tmp_path):
    log = rich_log(150).replace("bowl", "<b id=x>bowl")
    log = log.drop(columns="action").join(recognised(log).filter(like="p:"))
    log.to_csv(tmp_path / "log.csv", index=False, sep=";", decimal=",")
    inputs = ["dataset.feature_columns=[dwell,target]", "dataset.probability_prefix=p:"]
    training = ["model=ngram", "trainer.folds=2", "wandb.mode=offline", "output_dir=out"]
    run(*QUICK, *inputs, *training, cwd=tmp_path).ok()
    found = metrics(tmp_path / "out")
    assert list(found["held_out_log_loss"]) == ["prior", "actions", "timing", "dwell", "target"]
    assert "share_accuracy" not in found["overall"]

    page = browser.new_page(offline=True)
    page.goto((tmp_path / "out" / "report.html").as_uri())
    assert page.locator("#scores").get_by_text("What each input bought").count() == 1
    shown = ""
    for button in page.locator("#list button").all():
        button.click()
        shown += page.inner_text("#detail")
    assert "a long pause before" in shown
    assert "a high dwell at" in shown
    assert page.locator("#x, #shares").count() == 0

    predicting = ["task=predict", "model_dir=out/model", "wandb.mode=disabled", "output_dir=new"]
    run(*QUICK, *predicting, "tracker.switch_rate=0.1", cwd=tmp_path).ok()
    rows = read_csv(tmp_path / "new" / "posteriors.csv").query("fraction == 1")
    expected = intentinf.load(tmp_path / "out/model").predict(log, sampler="none", switch_rate=0.1)
    columns = ["probability", "novelty", "share_mean"]
    np.testing.assert_allclose(rows[columns], expected[columns], atol=1e-5)
