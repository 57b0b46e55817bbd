"""What each ingredient buys: the validation score, inside each log's training split."""

from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np
from scipy.stats import gmean

from experiments.real_logs import on_all_cores, parser, print_table, read_logs
from intentinf.bayes.probability import learn_prior
from intentinf.data.sequences import Sequences
from intentinf.networks.config import NETWORKS
from intentinf.recognition.calibration import Calibration
from intentinf.recognition.config import INGREDIENTS, CalibrationConfig
from intentinf.recognition.cues import ACTIONS
from intentinf.training.calibrating import Rehearsal, fit_calibration
from intentinf.training.config import Recipe
from intentinf.training.examples import TrainingSet
from intentinf.training.fitting import networks_of, rehearse, train_all

LEFT_OUT = ("network", "unigram", "transition,urge", "histogram", "trees", *INGREDIENTS)


def rehearsal_of(sequences: Sequences, recipe: Recipe) -> Rehearsal:
    training = TrainingSet.of(sequences, recipe)
    networks = networks_of(training, train_all(training, recipe))
    return rehearse(training, recipe, networks, training.sequences.is_training)


def calibrated(rehearsal: Rehearsal, **config: object) -> Calibration:
    prior = learn_prior(rehearsal.evidence.labels, len(rehearsal.evidence.intentions))
    return fit_calibration(rehearsal, prior, CalibrationConfig(**config), seed=0)


def scores(sequences: Sequences) -> Iterator[tuple[str, float]]:
    rehearsal = rehearsal_of(sequences, Recipe())
    default = calibrated(rehearsal)
    yield "default", default.validation_score
    yield "Times and features missing", default.log_losses[ACTIONS]
    never = default
    if rehearsal.without_cues:
        bare = replace(sequences, steps=sequences.steps[["action"]])
        never = calibrated(rehearsal_of(bare, Recipe()))
    yield "Never had them", never.validation_score
    yield "`calibration.enabled=false`", calibrated(rehearsal, enabled=False).validation_score
    for names in LEFT_OUT:
        yield f"without `{names}`", calibrated(rehearsal, without=names.split(",")).validation_score
    for name in sorted(NETWORKS.keys() - {"lstm"}):
        other = rehearsal_of(sequences, Recipe(model=asdict(NETWORKS[name]())))
        yield f"`model={name}`", calibrated(other).validation_score


def main() -> None:
    logs = read_logs(parser(__doc__, "*").parse_args().logs)
    found = on_all_cores(lambda sequences: dict(scores(sequences)), logs.values())
    has_cues = np.array([len(sequences.steps.columns) > 1 for sequences in logs.values()])

    def changes(name: str) -> list[str]:
        ratios = np.array([each[name] / each["default"] for each in found])
        groups = ratios[~has_cues], ratios[has_cues]
        return [f"{gmean(group) - 1:+.1%}" if len(group) else "" for group in groups]

    print_table(
        ["Setting", *logs, "Actions only", "With cues"],
        ([name, *(f"{each[name]:.3f}" for each in found), *changes(name)] for name in found[0]),
    )


if __name__ == "__main__":
    main()
