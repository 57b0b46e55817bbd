import sys

import pytest

from tests.pipeline.commands import RUN, SMALL_DATA, run, run_fresh

FILTER = "sampler=filter"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("trainer.max_epoch=3", ["did you mean trainer.max_epochs?"]),
        ("+trainer.epochs=3", ["no key trainer.epochs"]),
        ("+colour=red", ["no key colour"]),
        ("model=lstn", ["no model 'lstn'", "gru, lstm"]),
        ("trainer.max_epochs=many", ["trainer.max_epochs", "'many'"]),
        ("inference.fractions=[0.5,2]", ["fractions", "at most 1"]),
        ("dataset.path=log.csv", ["dataset=events"]),
        ("intention=0,1", ["add -m"]),
        ("task=learn", ["'learn'", "train"]),
        ("task=infer", ["needs from_dir"]),
        ("from_dir=out", ["add task=infer"]),
        ("task=infer from_dir=nowhere", ["no nowhere"]),
        ("task=predict model_dir=nowhere", ["nowhere"]),
        ("-m task=describe intention=0,1", ["intention does nothing"]),
        ("hydra/launcher=parallel", ["add -m"]),
        ("hydra.run.dir=out", ["output_dir"]),
        ("sampling_jobs=2", ["needs a launcher"]),
        ("-m task=train,describe", ["task cannot be swept"]),
        ("-m trainer.batch_size=8,0", ["trainer.batch_size is 0"]),
        ("-m model=lstm,ngram model.width=8", ["no key model.width"]),
        ("-m intention=0,1,3", ["no intention 3", "2 (read_book)"]),
        ("intention=sleep", ["no intention 'sleep'"]),
        ("-m intention=0,1 model=shared", ["intention=all"]),
        ("inference.prior=[1,2]", ["prior"]),
        ("inference.prior=flat", ["learned, uniform"]),
        ("sampler.name=stan", ["sampler=stan"]),
        ("task=cross_validate user_folds=all", ["each, or at least 2"]),
        ("task=cross_validate user_folds=each", ["two or more users"]),
        ("report.group_by=[mood]", ["mood"]),
        ("dataset=events dataset.path=none.csv", ["none.csv"]),
        ("report.group_by=mood", ["report.group_by=[a,b]"]),
        ("intention=tea,toast", ["add -m"]),
        ("dataset=events dataset.path=.", ["inside dataset.path"]),
        ("dataset=wah", ["dataset.path"]),
        ("experiment=optuna trainer.folds=0", ["validation score"]),
        ("experiment=optuna trainer.weight_decay=interval(-1,1)", ["trainer.weight_decay"]),
    ],
)
def test_a_bad_command_is_refused_in_one_line_before_anything_is_written(
    arguments, words, tmp_path
):
    run(FILTER, *arguments.split(), cwd=tmp_path).refused(*words)
    assert list(tmp_path.iterdir()) == []


def test_a_missing_cmdstan_stops_the_run_before_training(tmp_path):
    run(*SMALL_DATA, cwd=tmp_path, env={"CMDSTAN": str(tmp_path)}).refused("CMDSTAN")
    assert list(tmp_path.iterdir()) == []


def test_a_missing_gpu_for_the_filter_stops_the_run_before_training(tmp_path):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    run(FILTER, "sampler.device=cuda", cwd=tmp_path, env=hidden).refused("no GPU")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "choice",
    ["defaults: [{override /hydra/launcher: parallel}]", "hydra: {sweeper: {max_batch_size: 1}}"],
)
def test_a_swept_file_cannot_choose_the_launcher(choice, tmp_path):
    (tmp_path / "conf" / "experiment").mkdir(parents=True)
    for name, text in {"plain": "seed: 1", "spread": choice}.items():
        (tmp_path / "conf" / "experiment" / f"{name}.yaml").write_text(
            f"# @package _global_\n{text}"
        )
    outcome = run("--config-dir", "conf", "-m", "experiment=plain,spread", FILTER, cwd=tmp_path)
    outcome.refused("experiment=spread sets hydra.", "command line")


def test_a_network_that_cannot_be_imported_stops_the_run_before_training(project):
    (project / "my_nets.py").unlink()
    outcome = run("--config-dir", "my conf", "-m", "model=gru,mine", FILTER, cwd=project)
    outcome.refused("my_nets")
    assert not (project / "outputs").exists()


@pytest.mark.parametrize(
    ("argument", "shown"), [("--help", "task=infer from_dir=DIR"), ("seed=-1", "seed is -1")]
)
def test_help_and_config_errors_wait_for_no_numerical_library(argument, shown, tmp_path):
    outcome = run_fresh(argument, cwd=tmp_path, program=(sys.executable, "-X", "importtime", RUN))
    assert shown in outcome.out + outcome.err
    imported = {line.rpartition("|")[2].strip() for line in outcome.err.splitlines()}
    assert "hydra" in imported
    assert imported.isdisjoint({"numpy", "pandas", "torch", "wandb"})


def test_each_launch_has_a_default_folder_of_its_own(tmp_path):
    show = ["--cfg", "job", "--package", "output_dir"]
    assert len({run(*show, cwd=tmp_path).ok().out for _ in range(3)}) == 3


def test_the_doctor_reports_each_part_and_fails_on_a_problem(tmp_path):
    healthy = run("task=doctor", cwd=tmp_path).ok().out
    for part in ("torch 2.", "CmdStan", "Compiler", "GPU", "offline", "joblib"):
        assert part in healthy
    assert "problem" not in healthy

    (tmp_path / "file").touch()
    broken = {"CMDSTAN": str(tmp_path), "INTENTINF_CACHE": str(tmp_path / "file" / "cache")}
    ill = run("task=doctor", cwd=tmp_path, env=broken).refused("Cache, CmdStan").out
    assert "Fix: set INTENTINF_CACHE" in ill
    assert "unset it" in ill
