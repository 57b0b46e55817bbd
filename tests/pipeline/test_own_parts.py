"""A user's source, reader and sampler: those that docs/design.md shows."""

import re
import runpy
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import torch
from omegaconf import OmegaConf

import intentinf
from intentinf.pipeline.overrides import sweep_intention_last
from intentinf.recognition.sources import Source
from intentinf.recognition.sources.ensemble import check_sources
from tests.pipeline.commands import ROOT, TINY, run
from tests.pipeline.results import assert_same_result, metrics, posteriors

QUICK = ["model=ngram", "baselines=false", "report.save_figures=false", "wandb.mode=disabled"]
OWN = ["--config-dir", "my_conf", "sources=[counts,habit]", "dataset=diary", "sampler=resampler"]


def dithering_log(n=80):
    """Both intentions take any action after any other, but only one ever goes back to one."""
    random = np.random.default_rng(0)
    rows = []
    for number in range(n):
        actions = random.permutation(40)[:8]
        if number % 2:
            actions[4:] = random.permutation(actions[:4])
        rows += [(f"s{number}", ["sure", "dithering"][number % 2], f"a{each}") for each in actions]
    rows.append(("too short", "sure", "a1"))
    return pd.DataFrame(rows, columns=["sequence_id", "intention", "action"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    page = (ROOT / "docs" / "design.md").read_text("utf-8")
    script = "".join(re.findall(r"^```bash\n(.*?)^```$", page, re.MULTILINE | re.DOTALL))
    subprocess.run(["bash", "-ec", script.partition("python run.py")[0]], cwd=folder, check=True)
    dithering_log().to_csv(folder / "log.csv", index=False)
    run(*OWN, *QUICK, "inference.fractions=[1]", "output_dir=out", cwd=folder).ok()
    return folder


def test_a_source_adds_what_the_others_cannot_see(folder):
    habit = runpy.run_path(folder / "habit.py")["Habit"]
    options = {"model": "ngram", "sources": ["counts", {"_target_": habit, "smoothing": 1}]}
    with_habit = intentinf.fit(dithering_log(), **options)
    without = intentinf.fit(dithering_log(), model="ngram", sources=["counts"])
    assert with_habit.validation_score < 0.7 * without.validation_score
    assert metrics(folder / "out")["overall"]["accuracy"] == 1


def test_a_saved_model_with_a_source_tracks_as_it_predicted(folder):
    with pytest.raises(intentinf.InputError, match="source_classes"):
        intentinf.load(folder / "out" / "model")
    habit = runpy.run_path(folder / "habit.py")["Habit"]
    model = intentinf.load(folder / "out" / "model", source_classes=[habit])
    name, rows = next(iter(posteriors(folder / "out").groupby("sequence_id")))
    tracker = model.track()
    for action in dithering_log().query("sequence_id == @name", local_dict={"name": name})[
        "action"
    ]:
        tracker.update(action)
    expected = dict(zip(rows["intention"], rows["probability"], strict=True))
    assert tracker.belief.probability == pytest.approx(expected, abs=1e-5)


def test_a_reader_gets_its_options(folder):
    arguments = ["--config-dir", "my_conf", "dataset=diary", "task=describe"]
    assert "80 sequences" in run(*arguments, cwd=folder).ok().out
    assert "81 sequences" in run(*arguments, "dataset.shortest=1", cwd=folder).ok().out
    run(*arguments, "+dataset.longest=1", cwd=folder).refused("diary.read", "longest")
    dithering_log().to_csv(folder / "wide.csv", index=False, encoding="utf-16")
    (folder / "wide.py").write_text(
        "import pandas\ndef read(path, shortest, encoding):"
        " return pandas.read_csv(path, encoding=encoding)"
    )
    wide = ["dataset._target_=wide.read", "dataset.path=wide.csv", "+dataset.encoding=utf-16"]
    assert "81 sequences" in run(*arguments, *wide, cwd=folder).ok().out


def test_a_sampler_agrees_with_the_filter(folder):
    again = ["task=infer", "from_dir=out", "inference.fractions=[1]", "output_dir=exact"]
    run(*again, *QUICK, "sampler=filter", cwd=folder).ok()
    own, exact = (posteriors(folder / name)["share_mean"] for name in ("out", "exact"))
    np.testing.assert_allclose(own, exact, atol=0.03)
    assert not own.equals(exact)


class Peeking(Source):
    names = ("peeking",)

    def __init__(self, n_actions, n_intentions, n_given=3):
        super().__init__()
        self.n_given = n_given

    def fit(self, sequences):
        pass

    def step(self, state, observation):
        return torch.zeros(len(observation.action), 1, self.n_given), state

    def read(self, sequences):
        return np.eye(3)[sequences.labels[sequences.actions.owners], None]


class Forgetful(Source):
    names = ("forgetful",)

    def __init__(self, n_actions, n_intentions):
        super().__init__()
        self.table = torch.zeros(n_actions, 1, n_intentions)

    def fit(self, sequences):
        self.table[0, 0, sequences.labels[0]] = -1

    def step(self, state, observation):
        return self.table[observation.action], state


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({}, "differs"),
        ({"n_given": 2}, "last axes"),
        ({"_target_": Forgetful}, "would lose what it learnt"),
        ({"_target_": "re.Mine"}, "not in <module 're'"),
    ],
)
def test_a_faulty_source_is_refused_with_its_fault(options, fault):
    with pytest.raises(intentinf.InputError, match=fault):
        check_sources([{"_target_": Peeking, **options}])


def test_a_sources_file_without_its_name_is_refused(folder):
    (folder / "my_conf" / "sources" / "flat.yaml").write_text("_target_: habit.Habit")
    run(*OWN, "sources=[counts,flat]", cwd=folder).refused("nests its keys")


def test_copied_config_files_give_what_the_originals_give(tmp_path):
    for group, name in {"dataset": "wah_sim", "model": "gru", "sampler": "filter"}.items():
        (tmp_path / "my_conf" / group).mkdir(parents=True)
        shutil.copy(
            ROOT / "conf" / group / f"{name}.yaml", tmp_path / "my_conf" / group / "my.yaml"
        )
    copies = ["--config-dir", "my_conf", "dataset=my", "model=my", "sampler=my"]
    run(*TINY, *copies, "output_dir=copies", cwd=tmp_path).ok()
    run(*TINY, "model=gru", "output_dir=originals", cwd=tmp_path).ok()
    assert_same_result(tmp_path / "copies", tmp_path / "originals")


def test_trainer_keys_and_callbacks_reach_lightning(tmp_path):
    timer = "{_target_:pytorch_lightning.callbacks.Timer,duration:{seconds:0},interval:epoch}"
    keys = [f"trainer.callbacks=[{timer}]", "+trainer.min_epochs=2", "trainer.max_epochs=9"]
    assert run(*TINY, *keys, "intention=0", cwd=tmp_path).ok().err.count(", 2 epochs") == 1
    run(*TINY, "+trainer.min_epoch=2", cwd=tmp_path).refused("trainer.min_epoch")


@pytest.mark.parametrize(("each", "last"), [(None, "intention=0,1"), (3, "intention=range(0,3)")])
def test_the_intention_is_swept_last(each, last):
    overrides = OmegaConf.create({"task": ["intention=0,1", "seed=1,2"]})
    sweep_intention_last(overrides, each)
    assert overrides.task == ["seed=1,2", last]
