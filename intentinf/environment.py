"""What surrounds the program: its files and libraries, the user's cache and environment."""

import logging
import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import platformdirs
import yaml

PATH_KEYS = (
    "output_dir",
    "from_dir",
    "model_dir",
    "sessions_file",
    "dataset.path",
    "dataset.labels",
    "dataset.path_pattern",
    "sampler.stan_file",
)
LIBRARIES = (
    *("intentinf", "torch", "pytorch-lightning", "cmdstanpy", "arviz"),
    *("numpy", "scipy", "pandas", "scikit-learn", "hydra-core", "wandb"),
)
NOT_INSTALLED = "not installed"
_PACKAGE = Path(__file__).resolve().parent


def shipped(folder: str) -> Path:
    """`conf` or `stan_models`: inside the package in a wheel, beside it in a checkout."""
    inside = _PACKAGE / folder
    return inside if inside.is_dir() else _PACKAGE.parent / folder


def cache_dir() -> Path:
    chosen = os.environ.get("INTENTINF_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("intentinf")


@contextmanager
def changed(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for a library that takes its settings in no other way."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def defaults_of(choice: str) -> dict[str, Any]:
    """The keys in a built-in choice's file, which is where its defaults live."""
    return yaml.safe_load((shipped("conf") / f"{choice}.yaml").read_text("utf-8"))


@contextmanager
def quiet(*libraries: str) -> Iterator[None]:
    """Their loggers tell of errors alone."""
    levels = {each: each.level for each in map(logging.getLogger, libraries)}
    try:
        for each in levels:
            each.setLevel(logging.ERROR)
        yield
    finally:
        for each, level in levels.items():
            each.setLevel(level)


def installed_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return NOT_INSTALLED


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: installed_version(name) for name in LIBRARIES
    }
