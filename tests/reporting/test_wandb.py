"""Real W&B runs, read back from their files. The only servers are this file's, on loopback."""

import json
import logging
import os
import re
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import psutil
import pytest
from matplotlib.image import imread

from intentinf.bayes.config import StanConfig
from intentinf.evaluation.metrics import score
from intentinf.reporting import wandb_runs, wandb_session
from intentinf.reporting.config import WandbConfig
from intentinf.reporting.exhibits import Exhibits, make_exhibits
from intentinf.reporting.wandb_runs import log_stage, print_sync_hint, training_run
from intentinf.reporting.wandb_session import Destination, planned_mode

MADE_UP_KEY = "0" * 40
NO_EXHIBITS = Exhibits([], [], {}, {})


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A user without a key or settings, whose server is a closed port."""
    for name in [name for name in os.environ if name.startswith(("WANDB_", "XDG_", "NETRC"))]:
        monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(wandb_session, "_failed_servers", set())
    monkeypatch.setattr(logging.getLogger("intentinf"), "propagate", True)
    with socket.create_server(("127.0.0.1", 0)) as closed:
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
    yield tmp_path / "home"
    assert not services()


@pytest.fixture
def destination(tmp_path):
    return Destination(WandbConfig(tags=["pilot"]), tmp_path / "my results", "monday")


def services():
    alive = [one for one in psutil.Process().children() if one.status() != psutil.STATUS_ZOMBIE]
    return [child for child in alive if "wandb" in child.name()]


def run_folder(destination, pattern="offline-run-*"):
    (folder,) = (destination.output_dir / "wandb").glob(pattern)
    return folder


def read_back(command, folder, keys="*"):
    shown = subprocess.run(
        [sys.executable, "-m", "wandb", "leet", command, str(folder), "--keys", keys],
        env={**os.environ, "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"},
        capture_output=True,
        check=True,
    )
    return [json.loads(line) for line in shown.stdout.splitlines()]


def logged_table(folder, name):
    (path,) = folder.glob(f"files/media/table/tables/{name}_[0-9]*.table.json")
    return pd.DataFrame(**json.loads(path.read_bytes()))


def log(run, **point):
    for logger in run.loggers:
        logger.log_metrics(point, point["epoch"])


def train(destination):
    with training_run(destination, "lstm", "tea", {"model": {"name": "lstm"}}) as run:
        for epoch in (1, 2):
            log(run, epoch=epoch, train_loss=1 / epoch)
        run.summarise({"epochs": 2, "curve": [{}]})


def warnings_in(caplog):
    ours = [record for record in caplog.records if record.name.startswith("intentinf")]
    return list(dict.fromkeys(r for r in ours if r.levelno >= logging.WARNING))


def test_without_a_key_training_is_logged_offline_in_silence(destination, home, capfd):
    before = (sys.exit, sys.excepthook, dict(os.environ))
    train(destination)
    assert (sys.exit, sys.excepthook, dict(os.environ)) == before
    assert capfd.readouterr() == ("", "")
    assert not list(home.iterdir())
    (run,) = read_back("summary", run_folder(destination))
    assert (run["name"], run["state"], run["tags"]) == ("lstm/tea", "finished", ["lstm", "pilot"])
    assert run["config"] == {"model": {"name": "lstm"}, "variant": "lstm", "network": "tea"}
    assert run["summary"]["epochs"] == 2
    (history,) = read_back("history", run_folder(destination))
    assert [(row["epoch"], row["train_loss"]) for row in history["rows"]] == [(1, 1), (2, 0.5)]
    assert history["axes"]["train_loss"] == "epoch"

    print_sync_hint(destination.output_dir)
    command = capfd.readouterr().out.partition("wandb sync")[2]
    expanded = subprocess.check_output(f"ls -d {command}", shell=True, text=True)
    assert expanded.strip() == str(run_folder(destination))


def test_the_stage_logs_its_values_and_nothing_private(destination, home, results, tmp_path):
    destination.settings.ids = True
    log_stage(destination, results, make_exhibits(results, tmp_path), model_dir=tmp_path / "tables")
    folder, metrics = run_folder(destination), results.metrics
    (run,) = read_back("summary", folder)
    assert run["tags"] == ["counts", "pilot", "simulated"]
    summary, half = run["summary"], metrics["by_fraction"][1]
    assert summary["log_loss"] == pytest.approx(metrics["overall"]["log_loss"])
    assert summary["accuracy_at/050"] == pytest.approx(half["accuracy"])
    assert (summary["validation_score"], summary["convergence/flagged"]) == (0.25, 0)
    (history,) = read_back("history", folder, "by_fraction/log_loss")
    assert history["axes"]["by_fraction/log_loss"] == "fraction"
    losses = [row["by_fraction/log_loss"] for row in history["rows"]]
    assert losses == pytest.approx([row["log_loss"] for row in metrics["by_fraction"]])

    table, frame = logged_table(folder, "posteriors"), results.posteriors.to_frame()
    assert list(table["sequence_id"]) == list(frame["sequence_id"])
    np.testing.assert_allclose(table["share_mean"], frame["share_mean"])
    figures = {path.name.rsplit("_", 2)[0] for path in folder.glob("files/media/images/*/*.png")}
    assert figures == {path.stem for path in tmp_path.glob("figures/*")} - {"telling_actions"}

    assert not list(home.iterdir())
    staged = (destination.output_dir / "wandb" / "data").rglob("*")
    uploads = [*folder.glob("*.wandb"), *(folder / "files").rglob("*"), *staged]
    sent = b"".join(path.read_bytes() for path in uploads if path.is_file())
    assert b"monday" in sent
    for private in ("secret action", "secret condition", "pytest==", sys.executable):
        assert private.encode() not in sent


def test_no_id_is_sent_by_default(destination, stan_results, tmp_path):
    posteriors, table = stan_results.posteriors, stan_results.evidence.table
    table = table.assign(**"private " + table[["sequence_id", "user"]])
    drawn = [f"private {name}" for name in posteriors.draws["sequence"].values]
    posteriors = replace(
        posteriors,
        evidence=replace(posteriors.evidence, table=table),
        draws=posteriors.draws.assign_coords(sequence=drawn),
    )
    results = replace(stan_results, posteriors=posteriors)
    log_stage(destination, results, make_exhibits(results, tmp_path))

    files = [path for path in destination.output_dir.rglob("*") if path.is_file()]
    assert any(path.name.startswith("doubtful_cases") for path in files)
    assert not any(b"private" in path.read_bytes() for path in files)
    sent = {path.name.rsplit("_", 2)[0]: path for path in files if "images" in path.parts}
    redrawn = {
        name
        for name, path in sent.items()
        if not np.array_equal(imread(path), imread(tmp_path / "figures" / f"{name}.png"))
    }
    assert redrawn - {"shares_other_sequences_test"} == {"shares_by_user_test", "ranks"}


@pytest.fixture(scope="module", params=["user", "condition"])
def pooled_results(make_results, request):
    """Of module scope, so that it is sampled before `home` hides the compiled program."""
    config = StanConfig(pool_by=request.param, warmup=50, draws=50, retries=0)
    results = make_results(n_test=6, sampler=config, fractions=(1.0,))
    return replace(results, metrics=results.metrics | score(results.posteriors, {}, ["condition"]))


def test_a_pooled_models_parameters_are_sent_without_its_groups(destination, pooled_results):
    results = pooled_results
    log_stage(destination, results, make_exhibits(results, None))
    folder = run_folder(destination)
    sent = logged_table(folder, "pooled_parameters")
    np.testing.assert_allclose(sent["mean"], results.posteriors.pooled.parameters["mean"])
    tables = b"".join(path.read_bytes() for path in folder.rglob("*.table.json"))
    assert b"secret" not in tables
    assert not re.search(rb'"u\d"', tables)


def test_the_model_is_an_artifact_on_request(destination, results, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "weights").write_bytes(b"0.25 0.75")
    destination.settings.log_model = True
    log_stage(destination, results, NO_EXHIBITS, tmp_path / "model")
    staged = (destination.output_dir / "wandb" / "data").rglob("*")
    assert b"0.25 0.75" in [path.read_bytes() for path in staged if path.is_file()]


def test_stans_diagnostics_become_histograms(destination, stan_results):
    results = stan_results
    log_stage(destination, results, NO_EXHIBITS)
    (run,) = read_back("summary", run_folder(destination))
    assert run["summary"]["convergence/max_rhat"] == pytest.approx(results.posteriors.rhat.max())
    logged = " ".join(run["history_keys"])
    assert all(f"convergence/{name}" in logged for name in ("rhat", "ess_bulk", "ess_tail"))
    logged = logged_table(run_folder(destination), "posteriors")["ess_bulk"]
    np.testing.assert_allclose(logged, results.posteriors.ess_bulk.ravel())


def test_a_long_table_goes_in_parts_and_a_cut_is_announced(
    destination, results, monkeypatch, caplog
):
    monkeypatch.setattr(wandb_runs, "ROWS_PER_TABLE", 100)
    monkeypatch.setattr(wandb_runs, "MOST_PARTS", 2)
    with caplog.at_level(logging.INFO, "intentinf"):
        log_stage(destination, results, NO_EXHIBITS)
    second = logged_table(run_folder(destination), "posteriors_part_2")["probability"]
    np.testing.assert_allclose(second, results.posteriors.probability.ravel()[100:200])
    assert "200 of the 270 rows" in caplog.text
    assert (
        read_back("summary", run_folder(destination))[0]["summary"]["rows_left_out/posteriors"]
        == 70
    )


@pytest.mark.parametrize(
    ("mode", "environment", "expected"),
    [
        ("auto", {}, "offline"),
        ("online", {}, "offline"),
        ("auto", {"WANDB_API_KEY": MADE_UP_KEY}, "online"),
        ("offline", {"WANDB_API_KEY": MADE_UP_KEY}, "offline"),
        ("auto", {"WANDB_API_KEY": MADE_UP_KEY, "WANDB_MODE": "offline"}, "offline"),
        ("auto", {"WANDB_MODE": "disabled"}, "disabled"),
    ],
)
def test_only_a_key_goes_online(mode, environment, expected, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert planned_mode(WandbConfig(mode)) == expected


def test_a_key_from_wandb_login_counts(home):
    host = os.environ["WANDB_BASE_URL"].removeprefix("http://")
    (home / ".netrc").write_text(f"machine {host} login user password {MADE_UP_KEY}")
    assert planned_mode(WandbConfig()) == "online"


def test_a_default_entry_in_netrc_is_no_key_and_stops_nothing(destination, home, caplog):
    (home / ".netrc").write_text("default login anonymous password me@example.org\n")
    train(destination)
    assert not warnings_in(caplog)
    assert read_back("summary", run_folder(destination))[0]["summary"]["epochs"] == 2


def test_wandbs_own_variables_give_tags_and_the_group(destination, server, monkeypatch):
    monkeypatch.setenv("WANDB_TAGS", "robot,spring")
    monkeypatch.setenv("WANDB_RUN_GROUP", "thesis")
    train(destination)
    assert b'"groupName":"thesis"' in server.received
    assert b'["lstm","pilot","robot","spring"]' in server.received


def test_disabled_leaves_no_trace(destination, capsys):
    destination.settings.mode = "disabled"
    train(destination)
    print_sync_hint(destination.output_dir)
    assert not destination.output_dir.exists()
    assert not capsys.readouterr().out


def test_a_closed_port_means_offline_runs_and_one_warning(destination, monkeypatch, caplog, capfd):
    monkeypatch.setenv("WANDB_API_KEY", MADE_UP_KEY)
    monkeypatch.setattr(wandb_session, "START_SECONDS", 1)
    train(destination)
    train(destination)
    assert len(list(destination.output_dir.glob("wandb/offline-run-*"))) == 2
    (warning,) = warnings_in(caplog)
    assert "Cannot use W&B at http://127.0.0.1" in warning.getMessage()
    assert "wandb:" not in capfd.readouterr().err


class FakeWandb(BaseHTTPRequestHandler):
    """Just enough of the server to accept a run, unless its `status` is an error."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.received += self.path.encode() + body
        project = {"id": "1", "name": "intentinf", "entity": {"id": "1", "name": "lab"}}
        run = {"id": "1", "name": "run", "displayName": "run", "project": project}
        data = {"upsertBucket": {"bucket": run}} if b"upsertBucket" in body else {}
        if b"createRunFiles" in body:
            data = {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []}}
        answer = json.dumps({"data": data}).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeWandb) as server:
        server.status, server.received = 200, b""
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_API_KEY", MADE_UP_KEY)
        yield server
        server.shutdown()


def test_with_a_key_the_run_goes_online(destination, server, home, caplog):
    train(destination)
    assert not warnings_in(caplog)
    assert run_folder(destination, "run-*")
    for expected in (b'"groupName":"monday"', b'"jobType":"train"', b"train_loss"):
        assert expected in server.received
    assert f'"{socket.gethostname()}"'.encode() not in server.received
    assert b"otel" not in server.received
    assert not list(home.iterdir())


def test_no_path_is_sent(destination, server, tmp_path):
    dataset = {"path": "people/private/log.csv", "keep": {"user": "private"}}
    with training_run(
        destination, "lstm", "tea", {"dataset": dataset, "weights": "/private/net.pt"}
    ):
        pass
    assert b"log.csv" in server.received
    assert b"private" not in server.received
    assert str(tmp_path).encode() not in server.received


@pytest.mark.parametrize("status", [401, 503])
def test_a_server_that_refuses_means_an_offline_run(
    status, destination, server, monkeypatch, caplog
):
    monkeypatch.setattr(wandb_session, "START_SECONDS", 1)
    server.status = status
    train(destination)
    assert len(warnings_in(caplog)) == 1
    assert read_back("summary", run_folder(destination))[0]["summary"]["epochs"] == 2


def test_a_server_that_fails_midway_is_given_up_on(destination, server, monkeypatch, caplog):
    monkeypatch.setattr(wandb_session, "UPLOAD_SECONDS", 1)
    with training_run(destination, "lstm", "tea", {}) as run:
        server.status = 503
        log(run, epoch=1, train_loss=1.0)
    assert "wandb sync" in caplog.text


KILL_THE_SERVICE = """
import sys, pathlib, psutil
from intentinf.reporting.config import WandbConfig
from intentinf.reporting.wandb_runs import training_run
from intentinf.reporting.wandb_session import Destination

for folder in map(pathlib.Path, sys.argv[1:]):
    with training_run(Destination(WandbConfig(), folder, "monday"), "lstm", "tea", {}) as run:
        if folder.name == "doomed":
            psutil.Process().children()[-1].kill()
        for epoch in range(50):
            run.loggers[0].log_metrics({"epoch": epoch}, epoch)
"""


def test_a_dead_service_costs_a_warning_and_the_next_run_works(destination, tmp_path, request):
    # In a process of its own, because W&B never releases what a dead service held.
    done = subprocess.run(
        [sys.executable, "-c", KILL_THE_SERVICE, tmp_path / "doomed", destination.output_dir],
        env={**os.environ, "PYTHONPATH": str(request.config.rootpath)},
        capture_output=True,
        text=True,
        check=True,
    )
    (warning,) = done.stderr.splitlines()
    assert "local results are not affected" in warning
    assert read_back("summary", run_folder(destination))[0]["state"] == "finished"


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_the_jobs_own_failure_gets_through_and_marks_the_run(failure, destination):
    with pytest.raises(failure), training_run(destination, "lstm", None, {}):
        raise failure
    assert read_back("summary", run_folder(destination))[0]["state"] == "failed"
