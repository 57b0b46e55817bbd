"""Machines whose CUDA fails are mocked: torch lists a GPU, and the probe really fails."""

import os

import pytest
import torch
from omegaconf import OmegaConf

import intentinf
from intentinf import devices
from intentinf.bayes.filter import refinement
from intentinf.pipeline import doctor, resources
from tests.chains import simulate

BRIEF = {"max_epochs": 1, "folds": 1}


@pytest.fixture
def machine(monkeypatch):
    def with_probe(probe, n_gpus=1):
        def count():
            return 0 if os.environ.get("CUDA_VISIBLE_DEVICES") == "" else n_gpus

        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.cuda, "device_count", count)
        monkeypatch.setattr(devices, "_PROBE", probe)

    caches = devices.cuda_fault, devices._say_why_not
    for each in caches:
        each.cache_clear()
    yield with_probe
    for each in caches:
        each.cache_clear()


def test_where_cuda_fails_auto_says_why_and_an_explicit_gpu_stops(machine, monkeypatch, caplog):
    machine("raise RuntimeError('The NVIDIA driver is too old')")
    # As under Lightning, which has torch ask the driver's tool and not CUDA itself.
    monkeypatch.setattr(torch.cuda, "is_available", lambda: torch.cuda.device_count() > 0)
    monkeypatch.setattr(torch.cuda, "get_rng_state_all", lambda: pytest.fail("CUDA was started"))
    monkeypatch.setattr(devices.logger, "handlers", [caplog.handler])
    monkeypatch.setattr(devices.logger, "propagate", False)
    sequences = simulate(30, 0)
    model = intentinf.fit(sequences, sources=[], trainer=BRIEF)
    assert model.predict(sequences)["share_mean"].notna().all()
    assert caplog.text.count("The NVIDIA driver is too old") == 1
    assert "CUDA_VISIBLE_DEVICES" not in os.environ

    with pytest.raises(intentinf.InputError, match=r"too old.*update the NVIDIA driver"):
        intentinf.fit(sequences, sources=[], trainer=BRIEF | {"accelerator": "gpu"})
    assert "too old" in doctor._gpu().text


def test_auto_is_cuda_or_the_cpu_and_never_mps(machine, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    machine("pass", n_gpus=0)
    assert [devices.choose_device(asked, "") for asked in ("auto", "mps")] == ["cpu", "mps"]
    machine("pass")
    assert devices.choose_device("auto", "") == "cuda"


@pytest.mark.parametrize(("asked", "n_gpus", "given"), [(-1, 2, 8), (-1, 0, -1), (20, 1, 20)])
def test_parallel_jobs_are_limited_by_the_gpus(machine, monkeypatch, asked, n_gpus, given):
    machine("pass", n_gpus)
    monkeypatch.setattr(resources, "effective_n_jobs", lambda _: 64)
    launcher = OmegaConf.create({"_target_": "plugin.JoblibLauncher", "n_jobs": asked})
    resources.limit_to_gpus(launcher)
    assert launcher.n_jobs == given


@pytest.mark.parametrize(("gigabytes", "chunk"), [(80, 2**25), (3, 2**22), (0, 2**17)])
def test_the_filter_sizes_its_batches_to_the_free_memory(monkeypatch, gigabytes, chunk):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (gigabytes * 2**30, None))
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda: 0)
    assert refinement.chunk_for(torch.device("cuda")) == chunk


def test_fitting_on_the_cpu_seeds_no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda _: pytest.fail("CUDA was seeded"))
    before = torch.get_rng_state()
    intentinf.fit(simulate(30, 0), trainer=BRIEF | {"accelerator": "cpu"})
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.gpu
def test_fitting_on_the_gpu_leaves_its_generator_as_it_was():
    before = torch.cuda.get_rng_state()
    intentinf.fit(simulate(30, 0), trainer=BRIEF | {"accelerator": "gpu"})
    assert torch.equal(torch.cuda.get_rng_state(), before)
