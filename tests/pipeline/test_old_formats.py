"""What an earlier release stored still opens, and still means the same."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import xarray as xr

import intentinf
from tests.pipeline.commands import FEW_OUTPUTS, run
from tests.pipeline.results import metrics, posteriors

STORED = Path(__file__).parents[1] / "fixtures" / "format_1"
BELIEFS = json.loads((STORED / "beliefs.json").read_text())


@pytest.mark.parametrize("name", BELIEFS)
def test_a_model_gives_the_belief_that_it_gave(name):
    tracker = intentinf.load(STORED / "models" / name).track("uniform", error_rate=0.4)
    *_, belief = map(tracker.update, ["cut", "mix", "cut", "pour"])
    for field, expected in BELIEFS[name].items():
        assert getattr(belief, field) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "task",
    [
        "task=infer from_dir=result",
        "task=predict model_dir=result/model dataset=events dataset.path=simulated_log.csv",
    ],
)
def test_a_result_folder_gives_the_posteriors_that_it_holds(task, tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    run(
        *task.split(),
        "inference.prior=uniform",
        "sampler=filter",
        *FEW_OUTPUTS,
        "output_dir=new",
        cwd=tmp_path,
    ).ok()
    old, new = posteriors(STORED / "result"), posteriors(tmp_path / "new").query("split == 'test'")
    np.testing.assert_allclose(new["probability"], old["probability"], atol=1e-5)
    np.testing.assert_allclose(new["share_mean"], old["share_mean"], atol=0.02)
    if "infer" in task:
        then, now = (
            scores["overall"] | {"validation_score": scores["validation_score"]}
            for scores in (metrics(STORED / "result"), metrics(tmp_path / "new"))
        )
        assert {key: now[key] for key in then} == pytest.approx(then, abs=0.01)
        assert len(metrics(tmp_path / "new")["baselines"]) == 2
        assert metrics(tmp_path / "new")["decisions"] == metrics(STORED / "result")["decisions"]


def test_a_model_learns_its_prior_from_its_held_out_labels(tmp_path):
    shutil.copytree(STORED / "result", tmp_path / "old")
    folder = tmp_path / "old" / "model"
    (path,) = folder.glob("arrays-*")
    arrays = safetensors.numpy.load_file(path)
    arrays["held_out/labels"] = labels = np.maximum(np.arange(36) - 33, 0)  # 34, 1 and 1
    content = safetensors.numpy.save(arrays)
    digest = str(int.from_bytes(hashlib.sha256(content).digest()[:8]))
    (folder / f"arrays-{digest}.safetensors").write_bytes(content)
    card = json.loads((folder / "model.json").read_text()) | {"arrays": digest}
    (folder / "model.json").write_text(json.dumps(card))

    prior = list(intentinf.load(folder).prior.values())
    assert prior == pytest.approx(np.bincount(labels) / 36, abs=0.03)
    run(
        "task=infer", "from_dir=old", "sampler=filter", *FEW_OUTPUTS, "output_dir=new", cwd=tmp_path
    ).ok()
    old, new = (
        posteriors(tmp_path / name)["probability"].to_numpy().reshape(-1, 3)
        for name in ("old", "new")
    )
    np.testing.assert_allclose(new, old * prior / (old @ prior)[:, None], atol=1e-5)


def test_the_draws_are_those_of_the_posteriors():
    share = xr.load_dataset(STORED / "result" / "draws.nc", group="posterior")["share"]
    rows = posteriors(STORED / "result").query("fraction == 1").set_index("sequence_id")
    expected = rows.loc[share["sequence"].item(), "share_mean"]
    np.testing.assert_allclose(share.mean(["chain", "draw"])[0], expected, atol=1e-4)
