import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import intentinf
from intentinf.bayes.evidence_file import load_evidence
from intentinf.data.config import WahSimConfig
from intentinf.data.loading import load_sequences
from intentinf.reporting.spreadsheet import read_csv
from tests.chains import names, simulate
from tests.pipeline.commands import (
    FEW_OUTPUTS,
    QUICK,
    SHORT_TRAINING,
    SMALL_DATA,
    TINY,
    run,
    run_fresh,
)
from tests.pipeline.results import COLUMNS, metrics, posteriors

INTENTIONS = ["put_fridge", "put_dishwasher", "read_book"]
FILTER = [*FEW_OUTPUTS, "sampler=filter"]
OWN_LOG = ["dataset=events", "dataset.path=log.csv", "model=ngram", *QUICK]


@pytest.fixture(scope="module")
def main_job(tmp_path_factory):
    """The headline command with Stan, W&B and the baselines, on little data."""
    folder = tmp_path_factory.mktemp("main")
    arguments = [*SMALL_DATA, *SHORT_TRAINING, "inference.fractions=[0.5,1]"]
    outcome = run_fresh("-m", "intention=0,1,2", *arguments, cwd=folder).ok()
    (result,) = folder.glob("outputs/*")
    assert [path.name for path in folder.iterdir()] == ["outputs"]
    return result, outcome


@pytest.fixture(scope="module")
def test_log(tmp_path_factory):
    """The tiny run's test sequences, as a log without labels."""
    sequences = load_sequences(WahSimConfig(n_train=24, n_test1=6, n_test2=3))
    test = sequences.take(~sequences.is_training)
    ids = test.table["sequence_id"].to_numpy()[test.actions.owners]
    log = pd.DataFrame(
        {"sequence_id": ids, "action": np.array(test.action_names)[test.actions.values]}
    )
    path = tmp_path_factory.mktemp("log") / "new.csv"
    log.to_csv(path, index=False)
    return path


def test_the_main_job_fills_its_result_folder(main_job):
    folder, _ = main_job
    table = posteriors(folder)
    assert list(table.columns[: len(COLUMNS)]) == COLUMNS
    assert len(table) == 9 * 2 * 3
    sums = table.groupby(["sequence_id", "fraction"])[["probability", "share_mean"]].sum()
    np.testing.assert_allclose(sums, 1, atol=1e-4)
    assert (table["rhat"] < 1.01).all()

    best = table.loc[table.groupby(["sequence_id", "fraction"])["probability"].idxmax()]
    scores = metrics(folder)
    assert scores["overall"]["accuracy"] == pytest.approx(
        (best["intention"] == best["true_intention"]).mean()
    )
    assert set(scores["baselines"]) == {"logistic_regression", "random_forest", "boosted_trees"}
    assert 0 < scores["next_action_accuracy"] < 1
    assert scores["timings"]["sampling"] > 0
    with xr.open_datatree(folder / "draws.nc") as draws:
        assert draws["posterior"]["share"].shape == (4, 1000, 9, 3)
    assert "put_dishwasher" in (folder / "report.html").read_text("utf-8")
    assert list(intentinf.load(folder / "model").intentions) == INTENTIONS


def test_the_terminal_shows_the_result_and_no_library_noise(main_job):
    folder, outcome = main_job
    assert outcome.trained == INTENTIONS
    assert folder.name in outcome.out
    assert "wandb sync" in outcome.out
    second = metrics(folder)["by_split"]["test2"]["overall"]["log_loss"]
    assert f"Log loss on test2: ours {second:.3f}" in outcome.out
    for noise in ("Warning", "HYDRA", "wandb:", "Chain", "GPU available", "Traceback"):
        assert noise not in outcome.out + outcome.err


def test_wandb_has_a_run_per_job_and_one_for_the_stage(main_job):
    assert len(list(main_job[0].glob("wandb/offline-run-*"))) == 4


def test_an_ngram_has_no_training_run_in_wandb(tmp_path):
    run(*TINY, "model=ngram", "wandb.mode=offline", "output_dir=out", cwd=tmp_path).ok()
    assert len(list(tmp_path.glob("out/wandb/offline-run-*"))) == 1


def test_the_key_to_wandbs_stand_ins_stays_in_the_result_folder(main_job):
    folder, _ = main_job
    key = read_csv(folder / "wandb_ids.csv").query("column == 'sequence_id'").set_index("stand_in")
    (path,) = folder.glob("wandb/offline-run-*/files/media/table/tables/posteriors_*")
    sent = pd.DataFrame(**json.loads(path.read_bytes()))["sequence_id"]
    assert list(key["id"][sent]) == list(posteriors(folder)["sequence_id"])


def test_infer_with_the_filter_agrees_with_stan_and_keeps_the_rest(main_job, tmp_path):
    source, _ = main_job
    run("task=infer", f"from_dir={source}", *FILTER, "output_dir=again", cwd=tmp_path).ok()
    stan, exact = posteriors(source), posteriors(tmp_path / "again")
    np.testing.assert_array_equal(exact["probability"], stan["probability"])
    np.testing.assert_allclose(exact["share_mean"], stan["share_mean"], atol=0.02)
    assert exact["rhat"].isna().all()
    for key in ("baselines", "validation_score", "decisions"):
        assert metrics(tmp_path / "again")[key] == metrics(source)[key]

    evidence = load_evidence(source / "evidence.npz")
    in_python = intentinf.infer(evidence, fractions=(0.5, 1), sampler="filter").to_frame()
    np.testing.assert_allclose(in_python["share_q95"], exact["share_q95"], atol=1e-9)


def test_infer_sweeps_and_takes_a_bare_evidence_file(reference, tmp_path):
    arguments = [f"from_dir={reference / 'evidence.npz'}", "inference.alpha=1,50", "output_dir=."]
    run("-m", "task=infer", *arguments, *FILTER, cwd=tmp_path).ok()
    flat, pulled = (posteriors(tmp_path / f"inference.alpha={alpha}") for alpha in (1, 50))
    pd.testing.assert_frame_equal(flat, posteriors(reference))
    assert pulled["share_mean"].std() < flat["share_mean"].std() / 2
    run("task=infer", "from_dir=.", cwd=tmp_path).refused("such as inference.alpha=1")


def test_one_process_gives_the_result_of_the_multirun(reference, tmp_path):
    run(*TINY, "output_dir=out", cwd=tmp_path).ok()
    pd.testing.assert_frame_equal(posteriors(tmp_path / "out"), posteriors(reference), atol=1e-3)


def test_a_sweep_gives_a_folder_per_variant_and_a_comparison(reference, tmp_path):
    sweep = ["intention=each", "model=lstm,shared", "baselines=true"]
    outcome = run("-m", *TINY, *sweep, "output_dir=out", cwd=tmp_path).ok()
    assert outcome.trained == [
        *(f"model=lstm, {name}" for name in INTENTIONS),
        "model=shared, the shared network",
    ]
    assert len(list(tmp_path.glob("out/work/baselines/*"))) == 1
    lstm, shared = tmp_path / "out" / "model=lstm", tmp_path / "out" / "model=shared"
    pd.testing.assert_frame_equal(posteriors(lstm), posteriors(reference))
    assert not np.allclose(posteriors(shared)["probability"], posteriors(lstm)["probability"])
    page = (tmp_path / "out" / "comparison.html").read_text("utf-8")
    for folder in (lstm, shared):
        assert f"{metrics(folder)['validation_score']:.3f}" in page


def test_a_subset_is_inferred_among_itself_and_reuses_a_lone_job(reference, tmp_path):
    alone = run("intention=read_book", *TINY, "output_dir=out", cwd=tmp_path).ok()
    assert "two or more intentions" in alone.err
    outcome = run("-m", "intention=read_book,0", *TINY, "output_dir=out", cwd=tmp_path).ok()
    assert outcome.trained == ["put_fridge"]
    assert "among 2 of the 3 intentions" in outcome.out

    subset, whole = (
        load_evidence(folder / "evidence.npz") for folder in (tmp_path / "out", reference)
    )
    assert subset.intentions == ("put_fridge", "read_book")
    kept = whole.table["true_intention"].isin(subset.intentions).to_numpy()
    # Later steps may differ: an action that only the third intention trained on is now unknown.
    first_steps = np.ones((kept.sum(), 1), int)
    expected = whole.log_p.take(kept).at_prefixes(first_steps)[..., [0, 2]]
    np.testing.assert_allclose(subset.log_p.at_prefixes(first_steps), expected, atol=1e-5)


def test_predict_and_track_repeat_the_training_run_without_labels(reference, test_log, tmp_path):
    model, log = f"model_dir={reference / 'model'}", f"dataset.path={test_log}"
    run("task=predict", model, "dataset=events", log, *FILTER, "output_dir=out", cwd=tmp_path).ok()
    keys = ["sequence_id", "fraction", "intention"]
    predicted = posteriors(tmp_path / "out").set_index(keys).sort_index()
    expected = posteriors(reference).set_index(keys).sort_index()
    np.testing.assert_allclose(predicted["probability"], expected["probability"], atol=1e-5)
    assert (predicted["true_intention"] == "").all()

    name, rows = next(iter(pd.read_csv(test_log, dtype=str).groupby("sequence_id")))
    lines = "".join(json.dumps({"session": name, "action": a}) + "\n" for a in rows["action"])
    answers = run("task=track", model, cwd=tmp_path, stdin=lines).ok().out.splitlines()
    assert len(answers) == len(rows)
    last = expected.loc[(name, 1.0), "probability"].to_dict()
    assert json.loads(answers[-1])["probability"] == pytest.approx(last, abs=1e-4)


def test_describe_prints_the_data_and_writes_nothing(tmp_path):
    assert "put_dishwasher" in run("task=describe", *SMALL_DATA, cwd=tmp_path).ok().out
    assert list(tmp_path.iterdir()) == []


def test_cross_validation_scores_every_training_sequence_once(tmp_path):
    arguments = ["task=cross_validate", "user_folds=2", "model=ngram", "baselines=true"]
    run(*TINY, *arguments, "output_dir=out", cwd=tmp_path).ok()
    assert posteriors(tmp_path / "out")["sequence_id"].nunique() == 24
    assert metrics(tmp_path / "out")["n_scored"] == 24
    assert "logistic_regression" in metrics(tmp_path / "out")["baselines"]


@pytest.fixture
def study(tmp_path):
    """A log of six people in tmp_path/log.csv, without a split column."""
    sequences = simulate(n_train=36, n_test=0)
    log = sequences.table.drop(columns="split").assign(
        actions=[names(sequences, n) for n in range(36)]
    )
    log.to_csv(tmp_path / "log.csv", index=False)
    return log


@pytest.mark.parametrize(("folds", "n_folds"), [(2, 2), ("each", 6)])
def test_cross_validation_of_a_log_without_a_split_scores_everyone(folds, n_folds, study, tmp_path):
    arguments = ["task=cross_validate", f"user_folds={folds}", *OWN_LOG, "output_dir=out"]
    assert run(*arguments, cwd=tmp_path).ok().err.count("Cross-validation: fold") == n_folds
    assert set(posteriors(tmp_path / "out")["sequence_id"]) == set(study["sequence_id"])


def test_predicting_the_training_log_scores_the_held_out_sequences_alone(study, tmp_path):
    run(*OWN_LOG, "output_dir=trained", cwd=tmp_path).ok()
    predict = ["task=predict", "model_dir=trained/model", *OWN_LOG]
    outcome = run(*predict, "output_dir=again", cwd=tmp_path).ok()
    run("task=infer", "from_dir=again", *FILTER, "output_dir=inferred", cwd=tmp_path).ok()
    for folder in ("again", "inferred"):
        assert metrics(tmp_path / folder)["overall"] == pytest.approx(
            metrics(tmp_path / "trained")["overall"]
        )
    assert "30 sequences that the model was trained on" in outcome.out
    splits = posteriors(tmp_path / "again").groupby("split")["sequence_id"].nunique()
    assert splits.to_dict() == {"test": 6, "train": 30}

    # Ids that come again with other actions are new sequences.
    study.assign(actions=[[*steps, "cut"] for steps in study["actions"]]).to_csv(
        tmp_path / "log.csv"
    )
    run(*predict, "output_dir=new", cwd=tmp_path).ok()
    assert metrics(tmp_path / "new")["n_scored"] == 36


def test_copies_across_the_users_own_split_are_said_beside_the_score(tmp_path):
    actions = np.random.default_rng(0).choice(list("abcdef"), (40, 15)).tolist()
    split = ["train"] * 30 + ["test"] * 20
    log = pd.DataFrame({"goal": ["x", "y"] * 25, "actions": actions + actions[:10], "split": split})
    log.to_csv(tmp_path / "log.csv", index=False)
    said = "10 of the 20 scored sequences also occur in training"
    assert said in run(*OWN_LOG, "output_dir=out", cwd=tmp_path).ok().out
    first_card = (tmp_path / "out" / "report.html").read_text("utf-8").split('class="card"')[1]
    assert said in first_card


def test_a_log_with_nothing_to_test_on_gives_a_model(tmp_path):
    run(*TINY, "dataset.n_test1=0", "dataset.n_test2=0", "output_dir=out", cwd=tmp_path).ok()
    assert list(intentinf.load(tmp_path / "out" / "model").intentions) == INTENTIONS


@pytest.mark.parametrize("chosen", ["each", "'wash, dry','${oc.env:HOME}','../../up','1'"])
def test_awkward_names_and_paths_stay_text(chosen, tmp_path):
    names = ["wash, dry", "${oc.env:HOME}", "../../up", "1"]
    rows = [
        {"sequence_id": f"{index}-{repeat}", "intention": name, "action": action}
        for index, name in enumerate(names)
        for repeat in range(10)
        for action in ("start", f"act {index}", f"act {index}")
    ]
    (home := tmp_path / "a" / "b").mkdir(parents=True)
    log, out = "données, ${x}.csv", "résultats, ${y} (1)"
    pd.DataFrame(rows).to_csv(home / log, index=False)
    arguments = [f"intention={chosen}", f"dataset.path={log}", f"output_dir={out}", "model=ngram"]
    run("-m", "dataset=events", *arguments, *QUICK, cwd=home).ok()

    assert set(posteriors(home / out)["intention"]) == set(names)
    assert metrics(home / out)["overall"]["accuracy"] == 1
    outside = {path for path in tmp_path.rglob("*") if not path.is_relative_to(home / out)}
    assert outside == {tmp_path / "a", home, home / log}


def test_each_follows_data_sets_of_different_sizes(tmp_path):
    rows = [(f"{i}-{r}", f"goal {i}", f"act {i}") for i in range(3) for r in range(10)] * 2
    log = pd.DataFrame(rows, columns=["sequence_id", "intention", "action"])
    log.to_csv(tmp_path / "three.csv", index=False)
    log[log["intention"] != "goal 2"].to_csv(tmp_path / "two.csv", index=False)
    sweep = ["intention=each", "dataset=events", "dataset.path=two.csv,three.csv", "model=ngram"]
    assert len(run("-m", *sweep, *QUICK, "output_dir=out", cwd=tmp_path).ok().trained) == 5
    assert len(metrics(tmp_path / "out" / "dataset.path=three.csv")["intentions"]) == 3


def test_breakfast_is_recognised_with_the_default_settings(real_data, tmp_path):
    log = f"dataset.path={real_data / 'events' / 'breakfast.csv'}"
    off = ["baselines=false", "report.save_figures=false", "wandb.mode=disabled"]
    train = ["-m", "intention=each", "dataset=events", log, "sampler=filter", "output_dir=out"]
    run(*train, *off, cwd=tmp_path).ok()
    assert metrics(tmp_path / "out")["overall"]["accuracy"] >= 0.92

    infer = ["task=infer", "from_dir=out", "inference.fractions=[0.3]", "output_dir=stan"]
    run(*infer, *off, cwd=tmp_path).ok()
    assert (posteriors(tmp_path / "stan")["rhat"] < 1.01).all()


@pytest.mark.gpu
def test_a_multirun_trains_on_the_gpu_as_well_as_on_the_cpu(tmp_path):
    sweep = ["intention=each", "trainer.accelerator=cpu,auto", "baselines=false", "output_dir=."]
    run_fresh("-m", *sweep, *FILTER, cwd=tmp_path).ok()
    cpu, gpu = tmp_path / "trainer.accelerator=cpu", tmp_path / "trainer.accelerator=auto"
    jobs = json.loads((gpu / "training.json").read_text("utf-8"))
    assert {job["device"] for job in jobs.values()} == {"cuda"}
    accuracy = metrics(cpu)["overall"]["accuracy"]
    assert metrics(gpu)["overall"]["accuracy"] == pytest.approx(accuracy, abs=0.05)
