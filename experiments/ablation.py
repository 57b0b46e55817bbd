"""What each ingredient buys: log loss by cross-validation inside each log's training split."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import gmean

from experiments.real_logs import parser, print_table, read_logs
from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.bayes.probability import surprise
from intentinf.data.corpus import Corpus
from intentinf.data.prefixes import prefix_lengths
from intentinf.evaluation.cross_validation import fold_corpora
from intentinf.networks.config import NETWORKS
from intentinf.recognition.config import INGREDIENTS, CalibrationConfig
from intentinf.recognition.model import Model
from intentinf.training.assembly import assemble
from intentinf.training.config import Recipe, TrainerConfig
from intentinf.training.fitting import fit_corpus, train_all

FOLDS = 4
CALIBRATIONS = {
    "default": CalibrationConfig(),
    "`calibration.enabled=false`": CalibrationConfig(enabled=False),
    **{
        f"`calibration.without=[{','.join(names)}]`": CalibrationConfig(without=names)
        for names in [*([name] for name in INGREDIENTS), ["unigram", "bigram"]]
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


def variants(corpus: Corpus) -> Iterator[tuple[str, Model]]:
    with TemporaryDirectory() as work:
        folders = train_all(corpus, Recipe(), Path(work))
        for name, calibration in CALIBRATIONS.items():
            yield name, assemble(corpus, replace(Recipe(), calibration=calibration), folders)
    for name, recipe in RECIPES.items():
        yield name, fit_corpus(corpus, recipe)


def log_losses(corpus: Corpus) -> dict[str, float]:
    surprises = defaultdict(list)
    for fold in fold_corpora(corpus, FOLDS, seed=0):
        test = fold.take(~fold.is_training)
        seen = prefix_lengths(test.actions.lengths, TEN_FRACTIONS)
        for name, model in variants(fold):
            probability = model.evidence(test).probability(model.parts.prior)
            surprises[name].append(surprise(probability.at_prefixes(seen), test.labels))
    return {name: np.concatenate(parts).mean() for name, parts in surprises.items()}


def main() -> None:
    logs = read_logs(parser(__doc__).parse_args().logs)
    losses = [log_losses(corpus) for corpus in logs.values()]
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
