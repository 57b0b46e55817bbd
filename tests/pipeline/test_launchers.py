import json

import pytest
from omegaconf import OmegaConf

from intentinf.pipeline import resources
from intentinf.reporting.spreadsheet import read_csv
from tests.pipeline.commands import FEW_OUTPUTS, TINY, run, run_fresh
from tests.pipeline.results import assert_same_result, metrics

SWEEP = ["-m", "intention=each", *TINY, "output_dir=out"]
JOBLIB = ["hydra/launcher=parallel", "hydra.launcher.n_jobs=2"]
SHORT_STAN = ["sampler=stan", "sampler.warmup=100", "sampler.draws=100", "sampler.retries=0"]


@pytest.mark.parametrize("launcher", [JOBLIB, ["hydra/launcher=submitit_local"]], ids=str)
def test_every_launcher_gives_the_same_result(launcher, reference, tmp_path):
    outcome = run_fresh(*SWEEP, *launcher, "sampling_jobs=2", cwd=tmp_path).ok()
    assert "Sampling on the launcher" in outcome.err
    assert_same_result(tmp_path / "out", reference)


def test_stan_shards_on_a_launcher_give_the_result_of_one_process(reference, tmp_path):
    infer = ["task=infer", f"from_dir={reference}", "report.save_figures=false"]
    infer += ["wandb.mode=disabled"]
    run(*infer, "output_dir=here", cwd=tmp_path).ok()
    spread = run_fresh("-m", *infer, *JOBLIB, "sampling_jobs=2", "output_dir=there", cwd=tmp_path)
    assert "jobs: 2" in spread.ok().err
    assert_same_result(tmp_path / "there", tmp_path / "here")


def test_a_worker_that_dies_costs_only_the_unfinished_variants(project):
    sweep = ["--config-dir", "my conf", *SWEEP, "model=ngram,mine", *JOBLIB]
    outcome = run_fresh(*sweep, cwd=project, env={"FAULT": "death"})
    assert outcome.code == 1
    assert "No result for model=mine" in outcome.err
    assert outcome.suggested_arguments[-1] == "output_dir=out"
    assert metrics(project / "out" / "model=ngram")["n_scored"] == 9


def test_the_slurm_config_composes(tmp_path):
    shown = run("hydra/launcher=slurm", "--cfg", "hydra", "-p", "hydra.launcher", cwd=tmp_path)
    launcher = OmegaConf.create(shown.ok().out)
    assert launcher._target_.endswith("SlurmLauncher")
    assert launcher.max_num_timeout > 0
    assert resources.jobs_at_once(launcher, 50) == 1


@pytest.mark.parametrize("needs_gpu", [False, True])
def test_slurms_sampling_jobs_ask_for_one_core_and_no_gpu(needs_gpu):
    asked = {"cpus_per_task": 4, "gpus_per_node": 1, "gres": "gpu:1", "partition": "long"}
    extra = {"additional_parameters": {"gpus": 1, "nice": 5}}
    launcher = {"_target_": "plugin.SlurmLauncher", **asked, **extra}
    config = OmegaConf.create({"hydra": {"launcher": launcher}})
    found = resources.for_sampling(config, needs_gpu=needs_gpu).hydra.launcher
    assert (found.cpus_per_task, found.partition, found.additional_parameters.nice) == (
        1,
        "long",
        5,
    )
    requests = found.gpus_per_node, found.gres, found.additional_parameters.get("gpus")
    assert list(map(bool, requests)) == [needs_gpu] * 3
    assert config.hydra.launcher == launcher


def test_parallel_jobs_divide_cores_and_gpus(monkeypatch):
    monkeypatch.setattr(resources, "cpu_count", lambda: 16)
    launcher = OmegaConf.create({"_target_": "plugin.JoblibLauncher", "n_jobs": 4})
    assert [resources.jobs_at_once(launcher, n_jobs) for n_jobs in (3, 30)] == [3, 4]
    assert [resources.cores_each(jobs) for jobs in (1, 3, 40)] == [16, 5, 1]
    assert [resources.gpu_for(job, 2, None) for job in range(3)] == ["0", "1", "0"]
    assert [resources.gpu_for(job, 2, "4,7") for job in range(3)] == ["4", "7", "4"]


def test_optuna_runs_stan_on_the_best_trial_only(tmp_path):
    search = ["experiment=optuna", "hydra.sweeper.n_trials=3", *TINY, *SHORT_STAN, "output_dir=out"]
    outcome = run(*search, cwd=tmp_path).ok()
    assert len(outcome.trained) == 3 * 3
    assert list(tmp_path.rglob("posteriors.csv")) == [tmp_path / "out" / "posteriors.csv"]
    assert (tmp_path / "out" / "draws.nc").exists()

    optuna = OmegaConf.load(tmp_path / "out" / "work" / "hydra" / "optimization_results.yaml")
    assert metrics(tmp_path / "out")["validation_score"] == pytest.approx(optuna.best_value)
    config = json.loads((tmp_path / "out" / "run.json").read_text("utf-8"))["config"]
    assert config["trainer"]["learning_rate"] == optuna.best_params["trainer.learning_rate"]
    assert run(*search, cwd=tmp_path).ok().trained == []


def test_a_long_sampling_is_preceded_by_the_probabilities_and_scores(reference, tmp_path):
    prelude = (
        "from intentinf.pipeline import conclusion; conclusion._LONG_SECONDS = 0\n"
        "conclusion.shards.sample = lambda *_: 1 / 0"
    )
    infer = ["task=infer", f"from_dir={reference}", *FEW_OUTPUTS, "output_dir=out"]
    outcome, early = (
        run(*infer, cwd=tmp_path, prelude=prelude),
        tmp_path / "out" / "before_sampling",
    )
    assert outcome.code == 1
    assert "task=infer sampler=filter from_dir=out" in outcome.err
    assert metrics(early)["overall"]["log_loss"] == metrics(reference)["overall"]["log_loss"]
    found, expected = (read_csv(each / "posteriors.csv") for each in (early, reference))
    assert found["probability"].tolist() == pytest.approx(expected["probability"].tolist())
