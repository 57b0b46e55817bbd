"""Calibration and decisions for users who bring their own evidence."""

import numpy as np
import pandas as pd
import pytest

import intentinf
from tests.chains import INTENTIONS, simulate, true_evidence
from tests.pipeline.commands import run
from tests.pipeline.results import metrics, posteriors

SEQUENCES = simulate(n_train=450, n_test=450)
TABLE = SEQUENCES.table.rename(columns={"intention": "true_intention"})
TRUE = true_evidence(SEQUENCES)
TOO_SURE = TRUE.like(4 * TRUE.values)
HELD_OUT = SEQUENCES.is_training


def given(evidence, part):
    options = {"log": True, "intentions": INTENTIONS, "sequences": TABLE[part]}
    return {"evidence": list(evidence.take(part)), **options}


def inferred(evidence, **options):
    return intentinf.infer(**given(evidence, ~HELD_OUT), sampler="filter", **options)


def log_loss(found):
    rows = found.to_frame().query("intention == true_intention")
    return -np.log(rows["probability"].clip(1e-6)).mean()


@pytest.fixture(scope="module")
def calibration():
    return intentinf.calibrate(**given(TOO_SURE, HELD_OUT))


def test_evidence_that_is_too_sure_comes_near_the_truth(calibration):
    best, plain = inferred(TRUE), inferred(TOO_SURE)
    calibrated = inferred(TOO_SURE, calibration=calibration)
    assert log_loss(calibrated) < 1.1 * log_loss(best) < 0.7 * log_loss(plain)
    np.testing.assert_array_equal(calibrated.share_mean, plain.share_mean)


def test_its_decisions_keep_the_error_rate(calibration):
    decided = calibration.decide(inferred(TOO_SURE, calibration=calibration), error_rate=0.1)
    decided = decided.merge(TABLE)
    assert len(decided) > 200
    assert (decided["decision"] != decided["true_intention"]).mean() <= 0.1


def test_it_needs_labels_of_every_intention():
    part = HELD_OUT & (SEQUENCES.labels > 0)
    with pytest.raises(intentinf.InputError, match="'cake' has 0"):
        intentinf.calibrate(**given(TRUE, part))


def test_the_command_line_calibrates_on_a_split_and_scores_the_rest(calibration, tmp_path):
    columns = {name: np.array(column.tolist()) for name, column in TABLE.items()}
    arrays = {"log_p": TOO_SURE.values, "lengths": TOO_SURE.lengths, "intentions": INTENTIONS}
    np.savez(tmp_path / "mine.npz", **arrays, **columns)
    command = ["task=infer", "from_dir=mine.npz", "sampler=filter", "output_dir=out"]
    command += ["report.save_figures=false", "wandb.mode=disabled"]
    run(*command, "inference.calibrate_on=val", "output_dir=no", cwd=tmp_path).refused("'train'")
    run(*command, "inference.calibrate_on=train", cwd=tmp_path).ok()

    expected = inferred(TOO_SURE, calibration=calibration).to_frame()["probability"]
    found = posteriors(tmp_path / "out").query("split == 'test'")["probability"]
    pd.testing.assert_series_equal(found, expected, check_index=False, atol=1e-6)
    assert metrics(tmp_path / "out")["n_scored"] == 450
    assert metrics(tmp_path / "out")["decisions"]
