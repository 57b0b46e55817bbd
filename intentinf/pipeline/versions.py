"""The versions that a result depends on."""

import platform
from importlib.metadata import PackageNotFoundError, version

LIBRARIES = (
    *("intentinf", "torch", "pytorch-lightning", "cmdstanpy", "arviz"),
    *("numpy", "scipy", "pandas", "scikit-learn", "hydra-core", "wandb"),
)
NOT_INSTALLED = "not installed"


def installed_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return NOT_INSTALLED


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: installed_version(name) for name in LIBRARIES
    }
