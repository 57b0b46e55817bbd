"""Where the shipped files and the user's cache are."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent


def shipped(folder: str) -> Path:
    """`conf` or `stan_models`: inside the package in a wheel, beside it in a checkout."""
    inside = _PACKAGE / folder
    return inside if inside.is_dir() else _PACKAGE.parent / folder


def cache_dir() -> Path:
    chosen = os.environ.get("INTENTINF_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("intentinf")
