import json

import pytest
from omegaconf import OmegaConf

from tests.pipeline.commands import ROOT, SMALL_DATA, run
from tests.pipeline.results import metrics

KEYBOARD = ["dataset.n_train_users=2", "dataset.n_test_users=1", "dataset.n_repeats=1"]
# Each experiment file needs an entry: what makes it tiny, and how many sequences it then scores.
SHRUNK = {
    "optuna": ([*SMALL_DATA, "hydra.sweeper.n_trials=2"], 9),
    "paper_keyboard_mouse": (KEYBOARD, 7),
    "paper_wah": (SMALL_DATA, 9),
}
EXPERIMENTS = sorted(path.stem for path in (ROOT / "conf" / "experiment").glob("*.yaml"))


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_every_experiment_runs(experiment, tmp_path):
    shrink, n_scored = SHRUNK[experiment]
    quick = ["trainer.max_epochs=2", "sampler=filter", "baselines=false", "wandb.mode=disabled"]
    run(f"experiment={experiment}", *shrink, *quick, "output_dir=out", cwd=tmp_path).ok()
    assert metrics(tmp_path / "out")["n_scored"] == n_scored
    assert list(tmp_path.glob("out/figures/*.pdf"))
    jobs = json.loads((tmp_path / "out" / "training.json").read_text("utf-8")).values()
    held_out = [job["val_loss"] is not None for job in jobs]
    assert not any(held_out) if experiment.startswith("paper") else all(held_out)


@pytest.mark.parametrize(
    ("dataset", "recipe"), [("wah", (2000, 32, 3e-4)), ("keyboard_mouse", (100, 8, 1e-4))]
)
def test_the_papers_recipe_applies_to_the_users_copy_of_the_data(dataset, recipe, tmp_path):
    arguments = [f"experiment=paper_{dataset}", f"dataset={dataset}", "dataset.path=copy"]
    config = OmegaConf.create(run(*arguments, "--cfg", "job", cwd=tmp_path).ok().out)
    trainer, stan = config.trainer, config.sampler
    assert (config.dataset.name, config.dataset.path, config.model.name) == (
        dataset,
        "copy",
        "lstm",
    )
    assert (trainer.max_epochs, trainer.batch_size, trainer.learning_rate) == recipe
    assert (trainer.examples, trainer.folds) == ("prefixes", 0)
    assert (stan.chains, stan.warmup, stan.draws, config.inference.alpha) == (4, 1000, 1000, 1)
    assert config.inference.prior == "uniform"
