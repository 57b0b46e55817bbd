"""Training as one call."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import torch

from intentinf.data.corpus import Corpus
from intentinf.data.sources import Events, read_events
from intentinf.errors import InputError
from intentinf.networks.config import NETWORKS
from intentinf.recognition.config import CalibrationConfig
from intentinf.recognition.model import Model
from intentinf.training.assembly import assemble
from intentinf.training.config import Recipe, TrainerConfig
from intentinf.training.job import train

Config = TypeVar("Config")
Options = Mapping[str, Any] | None


def fit(
    events: Events,
    *,
    model: str | type = "lstm",
    model_options: Options = None,
    trainer: Options = None,
    calibration: Options = None,
    seed: int = 0,
    threads: int = 1,
    **reading: Any,
) -> Model:
    """Train on every labelled sequence that the log does not mark for testing.

    Args:
        events: A DataFrame, or the path of a log.
        model: A built-in network's name, or your own subclass of `Network`.
        model_options, trainer, calibration: The keys of those config sections.
        seed: The same seed gives the same model as the command line.
        threads: For torch. Networks this small gain little from more, and stall on busy cores.
        reading: The keys of `dataset=events`, such as `action_column`.
    """
    if not isinstance(model, str):
        network = {**(model_options or {}), "_target_": model}
    elif model in NETWORKS:
        network = asdict(_configure(NETWORKS[model], model_options))
    else:
        raise InputError(f"There is no model {model!r}; choose from {', '.join(NETWORKS)}.")
    recipe = Recipe(
        network,
        _configure(TrainerConfig, trainer),
        _configure(CalibrationConfig, calibration),
        seed,
    )
    recipe.check_network()
    corpus = read_events(events, {"test_fraction": 0, **reading}, for_training=True)
    callers_threads = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        return fit_corpus(corpus, recipe)
    finally:
        torch.set_num_threads(callers_threads)


def fit_corpus(corpus: Corpus, recipe: Recipe) -> Model:
    with TemporaryDirectory(prefix="intentinf-") as work:
        return assemble(corpus, recipe, train_all(corpus, recipe, Path(work)))


def train_all(corpus: Corpus, recipe: Recipe, work: Path) -> dict[str | None, Path]:
    """Run every job, one after another, and say where each left its networks."""
    jobs = [None] if recipe.shared else corpus.intentions
    folders = {job: work / str(index) for index, job in enumerate(jobs)}
    for job, folder in folders.items():
        train(corpus, recipe, job, folder)
    return folders


def _configure(config: type[Config], options: Options) -> Config:
    try:
        return config(**(options or {}))
    except TypeError as error:
        raise InputError(f"Cannot use the options {options}: {error}.") from error
