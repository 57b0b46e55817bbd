"""What each ingredient buys: log loss by cross-validation inside each log's training split."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np
from scipy.stats import gmean

from experiments.real_logs import parser, print_table, read_logs
from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.bayes.probability import surprise
from intentinf.data.ragged import prefix_lengths
from intentinf.data.sequences import Sequences
from intentinf.evaluation.cross_validation import by_fold
from intentinf.networks.config import NETWORKS
from intentinf.recognition.config import INGREDIENTS, CalibrationConfig
from intentinf.recognition.model import Model
from intentinf.training.config import Recipe, TrainerConfig
from intentinf.training.examples import TrainingSet
from intentinf.training.fitting import assemble, fit_sequences, train_all

FOLDS = 4
CALIBRATIONS = {
    "default": CalibrationConfig(),
    "`calibration.enabled=false`": CalibrationConfig(enabled=False),
    **{
        f"`calibration.without=[{','.join(names)}]`": CalibrationConfig(without=names)
        for names in [["network"], ["unigram", "bigram"], *([name] for name in INGREDIENTS)]
    },
}
RECIPES = {
    "`trainer.folds=1`": Recipe(trainer=TrainerConfig(folds=1)),
    **{
        f"`model={name}`": Recipe(model=asdict(config()))
        for name, config in NETWORKS.items()
        if name != "lstm"
    },
}


def variants(sequences: Sequences) -> Iterator[tuple[str, Model]]:
    training = TrainingSet.of(sequences, Recipe())
    jobs = train_all(training, Recipe())
    for name, calibration in CALIBRATIONS.items():
        yield name, assemble(training, replace(Recipe(), calibration=calibration), jobs)
    for name, recipe in RECIPES.items():
        yield name, fit_sequences(sequences, recipe)


def log_losses(sequences: Sequences) -> dict[str, float]:
    surprises = defaultdict(list)
    for fold in by_fold(sequences, FOLDS, seed=0):
        test = fold.take(~fold.is_training)
        seen = prefix_lengths(test.actions.lengths, TEN_FRACTIONS)
        for name, model in variants(fold):
            probability = model.evidence(test).probability(model.calibration.prior)
            surprises[name].append(surprise(probability.at_prefixes(seen), test.labels))
    return {name: np.concatenate(parts).mean() for name, parts in surprises.items()}


def main() -> None:
    logs = read_logs(parser(__doc__).parse_args().logs)
    losses = [log_losses(sequences) for sequences in logs.values()]
    print_table(
        ["Setting", *logs, "Change"],
        (
            [
                name,
                *(f"{loss[name]:.3f}" for loss in losses),
                f"{gmean([loss[name] / loss['default'] for loss in losses]) - 1:+.1%}",
            ]
            for name in losses[0]
        ),
    )


if __name__ == "__main__":
    main()
