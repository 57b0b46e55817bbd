"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021), through ArviZ."""

import logging
import warnings
from functools import cache
from types import ModuleType
from typing import NamedTuple

import numpy as np
import xarray as xr
from filelock import FileLock

from intentinf.locations import cache_dir


class Diagnostics(NamedTuple):
    rhat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray


@cache
def import_arviz() -> ModuleType:
    """ArviZ 0.23 prints a notice on import, and keeps its date in a file that processes race on."""
    logging.getLogger("arviz.preview").setLevel(logging.WARNING)
    with FileLock(cache_dir() / "arviz.lock"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=FutureWarning, message=r"\s*ArviZ is undergoing")
        import arviz
    return arviz


def diagnose(draws: np.ndarray) -> Diagnostics:
    """For draws by variable, chain and draw."""
    az = import_arviz()
    data = xr.Dataset({"x": (("variable", "chain", "draw"), draws)})
    with np.errstate(divide="ignore", invalid="ignore"):
        return Diagnostics(
            az.rhat(data, method="rank")["x"].to_numpy(),
            az.ess(data, method="bulk")["x"].to_numpy(),
            az.ess(data, method="tail", prob=(0.05, 0.95))["x"].to_numpy(),
        )
