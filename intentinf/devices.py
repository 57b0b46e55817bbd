"""Whether CUDA really works here, and randomness that leaves the caller's alone."""

import logging
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from intentinf.errors import InputError

logger = logging.getLogger(__name__)

FIX = "update the NVIDIA driver, or install a build of torch that suits the driver and the card"
# An old driver fails at the start, and an old card at its first kernel.
_PROBE = "import torch; x = torch.ones(2, 2, device='cuda'); (x @ x).sum().item()"
_PATIENCE = 120


@cache
def cuda_fault() -> str | None:
    """Why the GPUs that torch lists cannot be used, if there are any and they cannot.

    Another process tries, since one that has started CUDA can neither fork nor choose its GPU.
    """
    if not torch.cuda.device_count():
        return None
    try:
        tried = subprocess.run(
            [sys.executable, "-c", _PROBE], capture_output=True, text=True, timeout=_PATIENCE
        )
    except subprocess.TimeoutExpired:
        return f"it did not answer in {_PATIENCE} s"
    if not tried.returncode:
        return None
    errors = [line.partition("Error: ")[2] for line in tried.stderr.splitlines()]
    return next(filter(None, reversed(errors)), f"it ended with status {tried.returncode}")


def usable_gpus() -> int:
    return 0 if cuda_fault() else torch.cuda.device_count()


def choose_device(asked: str, key: str) -> str:
    """`auto` is CUDA or the CPU. `key` is the setting that asked."""
    if asked not in ("auto", "gpu", "cuda"):
        return asked
    if usable_gpus():
        return "cuda"
    if asked == "auto":
        _say_why_not()
        return "cpu"
    if asked == "gpu" and torch.backends.mps.is_available():
        return "mps"
    cause = f"CUDA fails ({cuda_fault()}); {FIX}" if cuda_fault() else "torch finds no GPU"
    raise InputError(f"{key} is {asked}, but {cause}. For the CPU, set {key}=cpu.")


@cache
def _say_why_not() -> None:
    if fault := cuda_fault():
        logger.warning("Using the CPU, since CUDA fails (%s). For the GPU, %s.", fault, FIX)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """The CPU's generator alone: `torch.manual_seed` would also reseed every GPU's for good."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
