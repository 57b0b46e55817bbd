import json
import os
import re
import shutil
import signal
import socket
import time
import uuid

import psutil
import pytest

from intentinf.pipeline.work import is_done
from tests.pipeline.commands import SMALL_DATA, TINY, Command, run
from tests.pipeline.results import assert_same_result, contents, metrics

SWEEP = ["-m", "intention=0,1,2", *TINY, "output_dir=out"]
ENDLESS = ["trainer.folds=0", "trainer.max_epochs=1000000"]
CHECKPOINTS = "trainer.checkpoint_seconds=0"
# Enough short Stan fits to make several shards.
STAN = [
    *("-m", "intention=each", "model=ngram", *SMALL_DATA, "dataset.n_test1=24", "output_dir=out"),
    *("sampler.warmup=100", "sampler.draws=100", "sampler.retries=0"),
    *("baselines=false", "report.save_figures=false", "wandb.mode=disabled"),
]


def before_writing(pattern, occurrence, action="os.killpg(0, signal.SIGKILL)"):
    """A prelude that acts when a finished draft is about to become a file of this name."""
    return f"""
import fnmatch, itertools, os, signal, sys, time
count = itertools.count(1)
def watch(event, arguments):
    if event == "os.rename" and fnmatch.fnmatch(os.path.basename(arguments[1]), {pattern!r}):
        if next(count) == {occurrence}:
            {action}
sys.addaudithook(watch)
"""


def kill_and_check(*arguments, cwd, at):
    assert run(*arguments, cwd=cwd, prelude=before_writing(*at)).code == -signal.SIGKILL


@pytest.mark.parametrize(
    ("point", "jobs_left"),
    [
        (("plan.json", 1), 3),
        (("manifest.json", 2), 2),
        (("model.json", 1), 0),
        (("report.html", 1), 0),
    ],
)
def test_a_killed_sweep_ends_with_the_same_result(point, jobs_left, reference, tmp_path):
    kill_and_check(*SWEEP, cwd=tmp_path, at=point)
    assert len(run(*SWEEP, cwd=tmp_path).ok().trained) == jobs_left
    assert_same_result(tmp_path / "out", reference)
    assert list(tmp_path.rglob(".draft-*")) == []


@pytest.mark.parametrize("damaged", [False, True])
def test_an_interrupted_job_goes_on_from_an_intact_checkpoint(damaged, reference, tmp_path):
    kill_and_check(*SWEEP, CHECKPOINTS, cwd=tmp_path, at=("last.ckpt", 4))
    (checkpoint,) = tmp_path.glob("out/work/jobs/*/last.ckpt")
    if damaged:
        checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    outcome = run(*SWEEP, cwd=tmp_path).ok()
    assert ("is damaged" if damaged else "Going on from") in outcome.err
    assert outcome.trained == ["put_dishwasher", "read_book"]
    assert_same_result(tmp_path / "out", reference)


def test_jobs_that_train_together_resume_exactly(tmp_path):
    together = [*TINY, "trainer.max_epochs=30", CHECKPOINTS]
    run(*together, "output_dir=whole", cwd=tmp_path).ok()
    kill_and_check(*together, "output_dir=out", cwd=tmp_path, at=("*last.ckpt", 8))
    resumed = run(
        *together, "output_dir=out", cwd=tmp_path, prelude=before_writing("manifest.json", 2)
    )
    assert "Going on from" in resumed.err
    assert len(run(*together, "output_dir=out", cwd=tmp_path).ok().trained) == 2
    assert_same_result(tmp_path / "out", tmp_path / "whole")


def test_damaged_weights_are_trained_again(reference, tmp_path):
    shutil.copytree(reference / "work", tmp_path / "out" / "work")
    weights = next(tmp_path.glob("out/work/jobs/*/weights.safetensors"))
    weights.write_bytes(weights.read_bytes()[:-1] + b"?")
    assert len(run(*SWEEP, cwd=tmp_path).ok().trained) == 1
    assert_same_result(tmp_path / "out", reference)


def test_finished_stan_shards_are_kept(tmp_path):
    run(*STAN, "output_dir=whole", cwd=tmp_path).ok()
    first = Command(*STAN, cwd=tmp_path)
    shards = tmp_path / "out" / "work" / "shards" / "result"
    first.wait_until(lambda: any(shards.glob("*/manifest.json")))
    os.killpg(first.process.pid, signal.SIGKILL)
    first.finish()
    n_done = sum(map(is_done, shards.iterdir()))
    said = re.search(r"(\d+) of (\d+) shards left", run(*STAN, cwd=tmp_path).ok().err)
    left, n_shards = map(int, said.groups())
    assert 0 < left == n_shards - n_done < n_shards
    assert_same_result(tmp_path / "out", tmp_path / "whole")


def test_a_finished_folder_is_left_as_it_is_and_refuses_other_work(reference, tmp_path):
    shutil.copytree(reference, tmp_path / "out")
    before = contents(tmp_path / "out")
    again = run(*SWEEP, cwd=tmp_path).ok()
    assert again.trained == []
    assert "Already complete" in again.err
    for change, words in {
        "trainer.max_epochs=4": "trainer.max_epochs was 3 and is now 4",
        "model=gru": "model was lstm and is now gru",
        "dataset.seed=1": "the data has changed",
        "inference.alpha=2": "inference.alpha was 1.0 and is now 2.0",
        "intention=0,1": "intentions was",
    }.items():
        run(*SWEEP, change, cwd=tmp_path).refused(words, "new output_dir")
    infer = ["task=infer", "from_dir=out", "output_dir=out", "sampler=filter"]
    run(*infer, cwd=tmp_path).refused("task was train and is now infer")
    assert contents(tmp_path / "out") == before

    record = tmp_path / "out" / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 9}))
    run(*SWEEP, cwd=tmp_path).refused("has format 9")


@pytest.mark.parametrize("name", ["report.html", "work/plan.json"])
def test_a_file_of_the_users_own_is_not_overwritten(name, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / name).write_text("mine")
    run(*TINY, "output_dir=.", cwd=tmp_path).refused(name.split("/")[0], "new output_dir")
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("content", ["{}", "[1]", '{"format_version": 2}', '{"name": "mine"}', "a"])
def test_another_programs_run_json_is_left_alone(content, tmp_path):
    (tmp_path / "run.json").write_text(content)
    run(*TINY, "output_dir=.", cwd=tmp_path).refused("run.json")
    run("task=infer", "from_dir=.", "sampler=filter", cwd=tmp_path).refused("run.json")
    assert (tmp_path / "run.json").read_text() == content


def test_a_second_launch_writes_what_is_missing_and_keeps_what_was_edited(reference, tmp_path):
    out = shutil.copytree(reference, tmp_path / "out")
    (out / "posteriors.csv").write_text("my notes")
    (out / "report.html").unlink()
    assert "Kept out/posteriors.csv" in run(*SWEEP, cwd=tmp_path).ok().err
    assert (out / "posteriors.csv").read_text() == "my notes"
    assert (out / "report.html").exists()


def test_a_sweep_replaces_its_own_comparison_and_no_other(tmp_path):
    sweep, table = ["-m", *TINY, "model=ngram", "output_dir=."], tmp_path / "comparison.csv"
    table.write_text("mine")
    assert run(*sweep, "model.order=1,2", cwd=tmp_path).refused("comparison.csv").trained == []
    assert table.read_text() == "mine"
    table.unlink()
    run(*sweep, "model.order=1,2", cwd=tmp_path).ok()
    run(*sweep, "model.order=1,2,3", cwd=tmp_path).ok()
    assert "model.order=3" in table.read_text()
    table.write_text("edited")
    run(*sweep, "model.order=1,2,3", cwd=tmp_path).refused("comparison.csv")
    assert table.read_text() == "edited"


def test_a_tilde_is_the_home_folder(tmp_path):
    home = {"HOME": str(tmp_path / "home")}
    run(*SWEEP, "model=ngram", "output_dir=~/x", cwd=tmp_path, env=home).ok()
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert metrics(tmp_path / "home" / "x")["n_scored"] == 9


def test_networks_of_an_edited_class_are_never_mixed_with_the_old(project):
    def edit():
        with (project / "my_nets.py").open("a") as source:
            source.write("# edited\n")

    own = ["--config-dir", "my conf", "model=mine", *SWEEP]
    kill_and_check(*own, cwd=project, at=("manifest.json", 2))
    edit()
    assert len(run(*own, cwd=project).ok().trained) == 3
    edit()
    run(*own, cwd=project).refused("the network's code has changed")


def test_a_second_writer_is_refused(tmp_path):
    pause = before_writing("plan.json", 1, "open('paused', 'w').close(); time.sleep(600)")
    first = Command(*SWEEP, cwd=tmp_path, prelude=pause)
    first.wait_until((tmp_path / "paused").exists)
    try:
        run(*SWEEP, cwd=tmp_path).refused("Another launch is writing")
    finally:
        first.process.terminate()
        assert first.finish().code == 130


def marked_processes(mark):
    """Those that one command started, wherever they have moved in the process tree."""
    processes = psutil.process_iter(["environ", "name", "status"])
    return [
        process
        for process in processes
        if (process.info["environ"] or {}).get("TEST_MARK") == mark
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


@pytest.mark.parametrize(
    ("arguments", "child"),
    [
        ([*STAN, "sampler.warmup=1000000"], "program"),
        ([*SWEEP, *ENDLESS, "wandb.mode=offline", "baselines=true"], "wandb"),
    ],
    ids=["stan", "training"],
)
def test_ctrl_c_leaves_no_process_behind(arguments, child, tmp_path):
    mark = uuid.uuid4().hex
    command = Command(*arguments, cwd=tmp_path, env={"TEST_MARK": mark})
    command.wait_until(lambda: any(child in p.info["name"] for p in marked_processes(mark)))
    time.sleep(1)
    os.killpg(command.process.pid, signal.SIGINT)
    outcome = command.finish()
    _, left = psutil.wait_procs(marked_processes(mark), timeout=20)
    for process in left:
        process.kill()
    assert left == []
    assert outcome.code == 130
    assert "Traceback" not in outcome.err
    assert outcome.suggested_arguments[-1] == "output_dir=out"
    assert not (tmp_path / "out" / "posteriors.csv").exists()


def test_a_nan_loss_fails_its_variant_alone_and_the_printed_command_completes_it(project):
    sweep = ["--config-dir", "my conf", "-m", "intention=each", "model=mine,ngram", *TINY]
    failed = run(*sweep, cwd=project, env={"FAULT": "nan"})
    (out,) = project.glob("outputs/*")
    assert failed.code == 1
    assert "Traceback" not in failed.err
    lines = failed.err.splitlines()
    at_once = next(line for line in lines if line.startswith("Error: model=mine, put_fridge"))
    assert "nan" in at_once.lower()
    assert lines.index(at_once) < min(i for i, line in enumerate(lines) if "model=ngram" in line)
    assert metrics(out / "model=ngram")["n_scored"] == 9
    assert not (out / "model=mine" / "posteriors.csv").exists()

    mended = run(*failed.suggested_arguments, cwd=project).ok()
    assert all(job.startswith("model=mine") for job in mended.trained)
    assert metrics(out / "model=mine")["n_scored"] == 9


@pytest.mark.parametrize("name", ["weights.safetensors", "posteriors.csv"])
def test_a_full_disk_is_named_and_loses_nothing(name, reference, tmp_path):
    full = before_writing(name, 1, "raise OSError(28, os.strerror(28), arguments[1])")
    failed = run(*SWEEP, cwd=tmp_path, prelude=full)
    assert failed.code == 1
    assert "No space left on device" in failed.err
    assert "Traceback" not in failed.err
    assert not (tmp_path / "out" / "posteriors.csv").exists()
    assert len(run(*failed.suggested_arguments, cwd=tmp_path).ok().trained) <= 1
    assert_same_result(tmp_path / "out", reference)


def test_writes_that_the_system_cuts_short_leave_no_half_file(reference, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))"
    failed = run(*SWEEP, cwd=tmp_path, prelude=limit)
    assert failed.code == 1
    assert "File too large" in failed.err
    assert list(tmp_path.rglob("*.safetensors")) == []
    run(*SWEEP, cwd=tmp_path).ok()
    assert_same_result(tmp_path / "out", reference)


def test_a_stan_process_that_keeps_dying_fails_the_stage_and_keeps_the_evidence(tmp_path):
    mark = uuid.uuid4().hex
    command = Command(*STAN, "sampler.warmup=1000000", cwd=tmp_path, env={"TEST_MARK": mark})
    while command.process.is_alive():
        for process in marked_processes(mark):
            if "program" in process.info["name"] and process.is_running():
                process.kill()
        time.sleep(0.2)
    outcome = command.finish().refused("No result", "Stan")
    assert outcome.suggested_arguments[-1] == "output_dir=out"
    assert (tmp_path / "out" / "evidence.npz").exists()


def test_an_unreachable_wandb_server_costs_no_result(reference, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{closed.getsockname()[1]}"
        account = {"WANDB_BASE_URL": server, "WANDB_API_KEY": "0" * 40, "WANDB_MODE": "online"}
        outcome = run(*SWEEP, "wandb.mode=auto", cwd=tmp_path, env=account).ok()
    assert server in outcome.err
    assert "wandb sync" in outcome.out
    assert_same_result(tmp_path / "out", reference)
