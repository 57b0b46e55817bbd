import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import joblib
import numpy as np
import psutil
import pytest

from intentinf import InputError, IntentinfError, infer
from intentinf.bayes import stage
from intentinf.bayes.config import FilterConfig, InferenceConfig, StanConfig
from intentinf.bayes.own_evidence import evidence_from_arrays
from intentinf.bayes.prefix_set import ESTIMATE_NAMES
from tests.bayes.exact import random_evidence

QUICK = StanConfig(warmup=100, draws=100, retries=0, min_ess=0, max_rhat=2.0)
NEEDS_WORKERS = pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core starts no workers")
HALVES = InferenceConfig([0.5, 1.0])


@pytest.fixture
def evidence():
    return evidence_from_arrays([random_evidence(seed, 8 + 4 * seed, 8) for seed in range(4)])


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr("intentinf.bayes.stan.SHARD_SECONDS", 0)
    monkeypatch.setattr("intentinf.bayes.filter.SHARD_SECONDS", {"cpu": 1e-4})


def assert_same(first, second):
    for name in ESTIMATE_NAMES:
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


def test_identical_prefixes_are_sampled_once(tmp_path):
    a, b = random_evidence(0, 4, 2), random_evidence(1, 4, 2)
    evidence = evidence_from_arrays([a, np.vstack([a[:2], b[2:]]), a[:2], b[:1]])
    assert stage.plan(evidence, HALVES, QUICK, 0, tmp_path).n_posteriors == 5
    stage.sample_pending(tmp_path)
    means = stage.merge(tmp_path).share_mean[..., 0]
    assert means[0, 0] == means[1, 0] == means[2, 1]
    assert means[3, 0] == means[3, 1]
    assert len(np.unique(means)) == 5


@pytest.mark.parametrize("sampler", [QUICK, FilterConfig(device="cpu")], ids=["stan", "filter"])
def test_the_result_does_not_depend_on_who_samples(evidence, sampler, tmp_path, monkeypatch):
    alone = infer(evidence, HALVES.fractions, sampler=sampler, seed=3)

    planned = stage.plan(evidence, HALVES, sampler, 3, tmp_path)
    assert planned.n_shards > 2
    code = "import sys, pathlib, intentinf.bayes.stage as s; s.sample_shard(pathlib.Path('.'), 1)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert 1 not in planned.pending
    monkeypatch.setattr(stage, "WORTH_WORKERS_SECONDS", 0)
    stage.sample_pending(tmp_path)
    assert_same(stage.merge(tmp_path), alone)

    other = infer(evidence, HALVES.fractions, sampler=sampler, seed=4)
    assert (other.share_mean[:, -1] != alone.share_mean[:, -1]).any()


def test_finished_shards_are_kept_and_damaged_ones_redone(evidence, tmp_path):
    planned = stage.plan(evidence, HALVES, QUICK, 0, tmp_path)
    stage.sample_pending(tmp_path)
    whole = stage.merge(tmp_path)
    written = planned.result(0).stat().st_mtime_ns
    planned.result(1).write_bytes(planned.result(1).read_bytes()[:-100])
    planned.result(2).unlink()
    with pytest.raises(IntentinfError, match="2 of 3 shards"):
        stage.merge(tmp_path)

    with_prior = replace(HALVES, prior=[0, 1, 1, 1, 1, 1, 1, 1])
    assert stage.plan(evidence, with_prior, QUICK, 0, tmp_path).pending == [1, 2]
    stage.sample_pending(tmp_path)
    again = stage.merge(tmp_path)
    assert_same(again, whole)
    assert planned.result(0).stat().st_mtime_ns == written
    assert not again.probability[..., 0].any()


@pytest.mark.parametrize("difference", ["evidence", "fractions", "alpha", "sampler", "seed"])
def test_other_work_is_refused_by_name(evidence, difference, tmp_path):
    same = {
        "evidence": evidence,
        "inference": HALVES,
        "sampler": FilterConfig("filter", 0.1),
        "seed": 0,
    }
    same["sampler"].device = "cpu"
    stage.plan(**same, folder=tmp_path)
    stage.sample_shard(tmp_path, 0)
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    change = {
        "evidence": {"evidence": evidence_from_arrays([random_evidence(0, 8, 8)])},
        "fractions": {"inference": InferenceConfig([1.0])},
        "alpha": {"inference": replace(HALVES, alpha=2.0)},
        "sampler": {"sampler": FilterConfig(device="cpu")},
        "seed": {"seed": 1},
    }[difference]
    with pytest.raises(InputError, match=f"differ in {difference};"):
        stage.plan(**same | change, folder=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == files


@pytest.fixture
def slow_run(evidence, tmp_path):
    """A stage in a process of its own, and the Stan process that it is waiting for."""
    started = []

    def start(call):
        stage.plan(evidence, HALVES, StanConfig(warmup=10**7), 0, tmp_path)
        code = f"import pathlib, intentinf.bayes.stage as s; f = pathlib.Path('.'); s.{call}"
        run = psutil.Popen([sys.executable, "-c", code], cwd=tmp_path, stderr=subprocess.PIPE)
        started.append(run)
        return run, next_stan(run)

    yield start
    for process in [*started, *stan_processes_in(tmp_path)]:
        with suppress(psutil.Error):
            process.kill()


def stan_processes_in(folder):
    return [
        process
        for process in psutil.process_iter(["cwd", "cmdline"])
        if process.info["cwd"] == str(folder) and "method=sample" in (process.info["cmdline"] or [])
    ]


def next_stan(run):
    """None once the run has ended."""
    while run.poll() is None:
        with suppress(psutil.Error):
            for process in run.children(recursive=True):
                if "method=sample" in process.cmdline():
                    return process
        time.sleep(0.02)
    return None


@pytest.mark.parametrize(
    ("call", "number"),
    [
        ("sample_shard(f, 0)", signal.SIGINT),
        ("sample_shard(f, 0)", signal.SIGTERM),
        ("sample_pending(f)", signal.SIGINT),
        ("sample_pending(f)", signal.SIGTERM),
        pytest.param("sample_pending(f)", signal.SIGKILL, marks=NEEDS_WORKERS),
    ],
)
def test_an_interruption_leaves_no_stan_process(slow_run, tmp_path, call, number):
    run, stan = slow_run(call)
    assert stan in stan_processes_in(tmp_path)
    run.send_signal(number)
    run.communicate(timeout=60)
    assert run.returncode
    assert not psutil.wait_procs(stan_processes_in(tmp_path), timeout=5)[1]
    assert not list(tmp_path.glob("results/*"))


def test_a_dead_stan_process_is_reported(slow_run, tmp_path):
    run, stan = slow_run("sample_shard(f, 0)")
    while stan:
        with suppress(psutil.Error):
            stan.kill()
        stan = next_stan(run)
    assert "IntentinfError: Stan was ended by signal 9" in run.communicate()[1].decode()
    assert not list(tmp_path.glob("results/*"))
