import pickle
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, replace

import joblib
import numpy as np
import psutil
import pytest

from intentinf import infer
from intentinf.bayes.config import FilterConfig, InferenceConfig, StanConfig
from intentinf.bayes.own_evidence import evidence_from_arrays
from intentinf.bayes.sampler import ESTIMATE_NAMES
from intentinf.bayes.sampling import Sampling, sampler_of
from intentinf.pipeline.shards import ESTIMATES, sample
from tests.bayes.exact import random_evidence

QUICK = StanConfig(warmup=100, draws=100, retries=0, min_ess=0, max_rhat=2.0)
NEEDS_WORKERS = pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core starts no workers")
IN_A_JOB = "sample(s, {}, here, lambda job, _: job(0), 1)"
IN_WORKERS = "sample(s, {}, here, None, 0)"
HALVES = InferenceConfig([0.5, 1.0])


@pytest.fixture
def evidence():
    return evidence_from_arrays([random_evidence(seed, 8 + 4 * seed, 16) for seed in range(4)])


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr("intentinf.bayes.stan.nuts.SHARD_SECONDS", 0)
    monkeypatch.setattr("intentinf.bayes.filter.refinement.SHARD_SECONDS", {"cpu": 1e-4})


def assert_same(first, second):
    for name in ESTIMATE_NAMES:
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


def on_disk(evidence, folder, inference=HALVES, sampler=QUICK, seed=0, launcher=None, n_jobs=0):
    sampling = Sampling(evidence, inference, sampler_of(sampler), seed)
    return sample(sampling, asdict(sampler), folder, launcher, n_jobs)


def written(folder):
    return {path: path.stat().st_mtime_ns for path in sorted(folder.glob(f"*/{ESTIMATES}"))}


def test_identical_prefixes_are_sampled_once():
    a, b = random_evidence(0, 4, 2), random_evidence(1, 4, 2)
    evidence = evidence_from_arrays([a, np.vstack([a[:2], b[2:]]), a[:2], b[:1]])
    assert len(Sampling(evidence, HALVES, sampler_of(QUICK), 0).prefixes) == 5
    means = infer(evidence, HALVES.fractions, sampler=QUICK).share_mean[..., 0]
    assert means[0, 0] == means[1, 0] == means[2, 1]
    assert means[3, 0] == means[3, 1]
    assert len(np.unique(means)) == 5


@pytest.mark.parametrize("sampler", [QUICK, FilterConfig(device="cpu")], ids=["stan", "filter"])
def test_the_result_does_not_depend_on_who_samples(evidence, sampler, tmp_path, monkeypatch):
    alone = infer(evidence, HALVES.fractions, sampler=sampler, seed=3)

    def launcher(job, n_jobs):
        code = "import pickle, sys; pickle.load(sys.stdin.buffer)(1)"
        subprocess.run([sys.executable, "-c", code], input=pickle.dumps(job), check=True)
        assert written(tmp_path)
        job(0)

    assert_same(on_disk(evidence, tmp_path, HALVES, sampler, 3, launcher, n_jobs=2), alone)
    assert len(written(tmp_path)) > 2
    monkeypatch.setattr("intentinf.bayes.sampling.WORTH_WORKERS_SECONDS", 0)
    assert_same(infer(evidence, HALVES.fractions, sampler=sampler, seed=3), alone)

    other = infer(evidence, HALVES.fractions, sampler=sampler, seed=4)
    assert (other.share_mean[:, -1] != alone.share_mean[:, -1]).any()


def test_finished_shards_are_kept_and_damaged_ones_redone(evidence, tmp_path):
    whole = on_disk(evidence, tmp_path)
    before = written(tmp_path)
    kept, cut, lost = before
    cut.write_bytes(cut.read_bytes()[:-100])
    lost.unlink()

    again = on_disk(evidence, tmp_path, replace(HALVES, prior=[0] + [1] * 15))
    assert_same(again, whole)
    assert written(tmp_path).items() & before.items() == {(kept, before[kept])}
    assert not again.probability[..., 0].any()


@pytest.mark.parametrize("difference", ["evidence", "fractions", "alpha", "sampler", "seed"])
def test_the_shards_of_other_work_are_neither_used_nor_changed(evidence, difference, tmp_path):
    same = {"evidence": evidence, "sampler": FilterConfig("filter", 0.1, device="cpu")}
    on_disk(folder=tmp_path, **same)
    before = written(tmp_path)
    change = {
        "evidence": {"evidence": evidence_from_arrays([random_evidence(9, 8, 8)])},
        "fractions": {"inference": InferenceConfig([1.0])},
        "alpha": {"inference": replace(HALVES, alpha=2.0)},
        "sampler": {"sampler": FilterConfig("filter", 0.01, device="cpu")},
        "seed": {"seed": 1},
    }[difference]
    fresh = on_disk(folder=tmp_path / "fresh", **same | change)
    assert_same(on_disk(folder=tmp_path, **same | change), fresh)
    assert written(tmp_path).items() > before.items()


@pytest.fixture
def slow_run(evidence, tmp_path):
    """Sampling in a process of its own, and the Stan process that it is waiting for."""
    started = []

    def start(call):
        sampling = Sampling(evidence, HALVES, sampler_of(StanConfig(warmup=10**7)), 0)
        (tmp_path / "sampling").write_bytes(pickle.dumps(sampling))
        code = (
            "import pathlib, pickle; from intentinf.pipeline.shards import sample; "
            f"here = pathlib.Path(); s = pickle.loads((here / 'sampling').read_bytes()); {call}"
        )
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
        (IN_A_JOB, signal.SIGINT),
        (IN_A_JOB, signal.SIGTERM),
        (IN_WORKERS, signal.SIGINT),
        (IN_WORKERS, signal.SIGTERM),
        pytest.param(IN_WORKERS, signal.SIGKILL, marks=NEEDS_WORKERS),
    ],
)
def test_an_interruption_leaves_no_stan_process(slow_run, tmp_path, call, number):
    run, stan = slow_run(call)
    assert stan in stan_processes_in(tmp_path)
    run.send_signal(number)
    run.communicate(timeout=60)
    assert run.returncode
    assert not psutil.wait_procs(stan_processes_in(tmp_path), timeout=5)[1]
    assert not written(tmp_path)


def test_a_dead_stan_process_is_reported(slow_run, tmp_path):
    run, stan = slow_run(IN_A_JOB)
    while stan:
        with suppress(psutil.Error):
            stan.kill()
        stan = next_stan(run)
    assert "IntentinfError: Stan was ended by signal 9" in run.communicate()[1].decode()
    assert not written(tmp_path)
