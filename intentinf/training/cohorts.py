"""Which jobs train together, and what decides how their steps are packed."""

import math
from collections.abc import Sequence

import numpy as np

from intentinf.devices import choose_device, seeded
from intentinf.networks.interface import Network
from intentinf.networks.recurrent import Recurrent
from intentinf.recognition.sources.networks import new_network
from intentinf.training.config import Recipe
from intentinf.training.examples import Cohort, TrainingSet
from intentinf.training.pieces import Costs

# Microseconds for a call, for each place in an unrolled recurrence, and for a weight at one step.
# They decide only what is stacked. Those of the GPU are estimates.
_ON_CPU, _ON_GPU = (800, 250, 1 / 6500), (900, 70, 1 / 5e6)
_CELLS_ON_CPU, _CELLS_ON_GPU = 30_000_000, 250_000_000  # that a pass may hold, to keep to memory
_STEPS_ON_CPU = 16_384  # in a piece
_CELLS_PER_STEP = 800  # beside the logits, at width 48


def cohorts(training: TrainingSet, recipe: Recipe, intentions: Sequence[str]) -> list[Cohort]:
    config, sequences = recipe.trainer, training.sequences
    if recipe.shared:
        return [(None,)]
    # These would act on a whole cohort, and a job would then depend on its company.
    binds = config.callbacks or config.arguments or config.gradient_clip_val
    if binds or config.precision == "16-mixed" or not recipe.built_in:
        return [(name,) for name in intentions]
    network = _example(training, recipe)
    longest = np.zeros(len(sequences.intentions), dtype=np.int64)
    np.maximum.at(longest, sequences.labels, sequences.lengths)
    steps = np.minimum(
        config.batch_size * longest, np.bincount(sequences.labels, sequences.lengths)
    )
    each = steps * _cells_per_step(training) + 5 * _n_weights(network)
    cells = len(training.held_out) * each[list(map(sequences.intentions.index, intentions))]
    most = _CELLS_ON_GPU if _device(recipe) == "cuda" else _CELLS_ON_CPU
    numbers = (cells.cumsum() // most).tolist()
    return [
        tuple(name for name, own in zip(intentions, numbers, strict=True) if own == number)
        for number in dict.fromkeys(numbers)
    ]


def costs_of(network: Network, training: TrainingSet, recipe: Recipe) -> Costs:
    (call, place, weight), most_steps = _ON_CPU, _STEPS_ON_CPU
    if _device(recipe) == "cuda":
        (call, place, weight), most_steps = _ON_GPU, _CELLS_ON_GPU // _cells_per_step(training)
    step = weight * max(1, _n_weights(network))
    places = network.recurrence.num_layers if isinstance(network, Recurrent) else 0
    stacks = recipe.built_in and _device(recipe) != "mps"  # where attention has no rule for vmap
    return Costs(call / step, places * place / step if stacks else math.inf, most_steps)


def _example(training: TrainingSet, recipe: Recipe) -> Network:
    with seeded(0):
        return new_network(recipe.model, len(training.vocabulary), 1, training.cues)


def _device(recipe: Recipe) -> str:
    return choose_device(recipe.trainer.accelerator, "trainer.accelerator")


def _n_weights(network: Network) -> int:
    return sum(weights.numel() for weights in network.parameters())


def _cells_per_step(training: TrainingSet) -> int:
    return _CELLS_PER_STEP + 2 * len(training.vocabulary)
