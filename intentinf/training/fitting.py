"""From sequences to a model: the jobs, and the assembly of what they trained."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from intentinf.bayes.evidence import Evidence
from intentinf.bayes.probability import learn_prior
from intentinf.data.copies import fingerprints, originals
from intentinf.data.folds import people
from intentinf.data.loading import Events, read_events
from intentinf.data.sequences import Sequences
from intentinf.environment import defaults_of, shipped
from intentinf.errors import InputError
from intentinf.networks.building import check_network
from intentinf.networks.config import NETWORKS
from intentinf.recognition.calibration import Calibration
from intentinf.recognition.config import SOURCES, CalibrationConfig
from intentinf.recognition.model import Model
from intentinf.recognition.pooling import Pooling
from intentinf.recognition.sources.ensemble import Sources, check_sources
from intentinf.recognition.sources.networks import Networks
from intentinf.training.calibrating import Rehearsal, fit_calibration, sample_of
from intentinf.training.cohorts import cohorts
from intentinf.training.config import Recipe, TrainerConfig
from intentinf.training.examples import TrainingSet, derive_seed
from intentinf.training.job import check_arguments, train
from intentinf.training.merging import merged

Config = TypeVar("Config")
Options = Mapping[str, Any] | None
# Each intention's networks, or the shared ones under None.
Jobs = Mapping[str | None, nn.ModuleList]


def fit(
    events: Events,
    *,
    model: str | type = "lstm",
    model_options: Options = None,
    sources: Sequence[str | type | Mapping[str, Any]] = tuple(SOURCES),
    trainer: str | Options = None,
    calibration: Options = None,
    seed: int = 0,
    threads: int = 1,
    **reading: Any,
) -> Model:
    """Train on every labelled sequence that the log does not mark for testing.

    Args:
        events: A table of pandas, polars or Arrow, or the path of a log.
        model: A built-in network's name, or your own subclass of `Network`.
        model_options, trainer, calibration: The keys of those config sections. `trainer` may also
            be the name of a choice, such as "quick".
        sources: Those beside the networks: built-in names, your own subclasses of `Source`, or
            dictionaries of a `_target_` and its options.
        seed: The same seed gives the same model as the command line.
        threads: For torch. Networks this small gain little from more, and stall on busy cores.
        reading: The keys of `dataset=events`, such as `action_column`.
    """
    recipe = recipe_of(model, model_options, sources, trainer, calibration, seed)
    sequences = read_events(events, {"test_fraction": 0, **reading}, for_training=True)
    with using_threads(threads):
        return fit_sequences(sequences, recipe)


def recipe_of(
    model: str | type = "lstm",
    model_options: Options = None,
    sources: Sequence[str | type | Mapping[str, Any]] = tuple(SOURCES),
    trainer: str | Options = None,
    calibration: Options = None,
    seed: int = 0,
) -> Recipe:
    if not isinstance(model, str):
        network = {**(model_options or {}), "_target_": model}
    elif model in NETWORKS:
        network = asdict(_configure(NETWORKS[model], model_options))
    else:
        raise InputError(f"There is no model {model!r}; choose from {', '.join(NETWORKS)}.")
    keys = _trainer_named(trainer) if isinstance(trainer, str) else trainer or {}
    recipe = Recipe(
        network,
        _configure(TrainerConfig, TrainerConfig.keys_of(keys)),
        _configure(CalibrationConfig, calibration),
        seed,
        list(map(_described, sources)),
    )
    check_recipe(recipe)
    return recipe


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    callers = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(callers)


def check_recipe(recipe: Recipe) -> None:
    """Fail now, and not after training, if a user's class or key cannot serve."""
    check_network(recipe.model)
    recipe.calibration.check(check_sources(recipe.sources))
    check_arguments(recipe.trainer)


def fit_sequences(sequences: Sequences, recipe: Recipe) -> Model:
    training = TrainingSet.of(sequences, recipe)
    return assemble(training, recipe, train_all(training, recipe))


def train_all(training: TrainingSet, recipe: Recipe) -> Jobs:
    return {
        job: trained.networks
        for cohort in cohorts(training, recipe, training.sequences.intentions)
        for job, trained in train(training, recipe, cohort).items()
    }


def assemble(training: TrainingSet, recipe: Recipe, jobs: Jobs) -> Model:
    """A model of the intentions that have a job."""
    intentions = tuple(
        name for name in training.sequences.intentions if name in jobs or None in jobs
    )
    if len(intentions) < 2:
        raise InputError("Telling intentions apart takes at least two; train more of them.")
    training = training.among(intentions)
    sequences, networks = training.sequences, networks_of(training, jobs)
    sources = Sources(merged(networks, sequences, recipe.model), recipe.sources).fit(sequences)
    is_original = originals(sequences) == np.arange(len(sequences))  # A copy is no second opinion.
    prior = learn_prior(sequences.labels[is_original], len(intentions))
    if rehearsal := rehearse(training, recipe, networks, is_original):
        seed = derive_seed(recipe.seed, "calibration")
        calibration = fit_calibration(rehearsal, prior, recipe.calibration, seed)
    else:
        plain = Pooling.plain(len(sources.names), networks.n_actions)
        calibration = Calibration(intentions, plain, None, prior)
    return Model(
        sequences.schema,
        training.vocabulary,
        dict(recipe.model),
        sources,
        calibration,
        np.unique(fingerprints(sequences)),
        sequences.simulated,
        training.switching,
    )


def networks_of(training: TrainingSet, jobs: Jobs) -> Networks:
    intentions = training.sequences.intentions
    trained: Any = [jobs[None]] if None in jobs else [jobs[name] for name in intentions]
    sizes = len(training.vocabulary), len(intentions), training.cues
    return Networks(*sizes, list(map(list, trained)))


def rehearse(
    training: TrainingSet, recipe: Recipe, networks: Networks, usable: np.ndarray
) -> Rehearsal | None:
    """What each fold's sources say of the usable sequences that they never saw, if any."""
    sequences, usable = training.sequences, usable & training.held_out.any(axis=0)
    if not usable.any():
        return None
    seed = derive_seed(recipe.seed, "held out")
    sampled = sample_of(sequences.lengths, usable, networks.n_intentions, seed)
    with_cues, without_cues = [], []
    for fold, held_out in enumerate(training.held_out):
        own = networks.with_only(job[fold] for job in networks.jobs)
        sources = Sources(own, recipe.sources).fit(sequences.take(~held_out))
        new = sequences.take(held_out & sampled)
        with_cues.append(sources.read(new))
        if training.cues.each:
            without_cues.append(sources.read(replace(new, levels=np.zeros_like(new.levels))))
    return Rehearsal(
        Evidence.join(with_cues),
        people(sequences.take(np.nonzero(training.held_out & sampled)[1])),
        networks.n_actions,
        sources.kinds,
        Evidence.join(without_cues) if without_cues else None,
    )


def _described(source: str | type | Mapping[str, Any]) -> dict[str, Any]:
    """A built-in source may be given by its name, and keeps the options that are not given."""
    given = dict(source) if isinstance(source, Mapping) else {"_target_": source}
    if built_in := SOURCES.get(str(given.get("_target_"))):
        return built_in | given | {"_target_": built_in["_target_"]}
    return given


def _trainer_named(name: str) -> dict[str, Any]:
    names = sorted(path.stem for path in shipped("conf").glob("trainer/*.yaml"))
    if name not in names:
        raise InputError(f"There is no trainer {name!r}; choose from {', '.join(names)}.")
    return defaults_of(f"trainer/{name}")


def _configure(config: type[Config], options: Options) -> Config:
    try:
        return config(**(options or {}))
    except TypeError as error:
        raise InputError(f"Cannot use the options {options}: {error}.") from error
