"""Infer what someone intends from the actions they have taken so far, and how sure that is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from intentinf.bayes.inference import infer
    from intentinf.errors import InputError, IntentinfError
    from intentinf.recognition.model import load
    from intentinf.reporting.evaluating import cross_validate, evaluate
    from intentinf.training.calibrating import calibrate
    from intentinf.training.classifier import IntentionClassifier
    from intentinf.training.fitting import fit

__all__ = [
    "InputError",
    "IntentinfError",
    "IntentionClassifier",
    "calibrate",
    "cross_validate",
    "evaluate",
    "fit",
    "infer",
    "load",
]

# Exports are lazy, so that nobody waits for a library that their call does not use.
_HOMES = {
    "InputError": "errors",
    "IntentinfError": "errors",
    "IntentionClassifier": "training.classifier",
    "calibrate": "training.calibrating",
    "cross_validate": "reporting.evaluating",
    "evaluate": "reporting.evaluating",
    "fit": "training.fitting",
    "infer": "bayes.inference",
    "load": "recognition.model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
