"""Where the shipped files and the user's cache are, and which config keys name a place."""

import os
from pathlib import Path

import platformdirs

PATH_KEYS = ("output_dir", "from_dir", "model_dir", "dataset.path", "sampler.stan_file")
_PACKAGE = Path(__file__).resolve().parent


def shipped(folder: str) -> Path:
    """`conf` or `stan_models`: inside the package in a wheel, beside it in a checkout."""
    inside = _PACKAGE / folder
    return inside if inside.is_dir() else _PACKAGE.parent / folder


def cache_dir() -> Path:
    chosen = os.environ.get("INTENTINF_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("intentinf")
