"""The default model against the baselines on each log's test split, averaged over three seeds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import gmean

import intentinf
from experiments.real_logs import on_all_cores, parser, print_table, read_logs
from intentinf.bayes.probability import surprise
from intentinf.data.sequences import Sequences
from intentinf.evaluation.baselines import BASELINES, baseline_probabilities
from intentinf.evaluation.metrics import real_users
from intentinf.evaluation.model_metrics import calibration_metrics
from intentinf.evaluation.scores import calibration_error, credit, paired_interval

SEEDS = (0, 1, 2)
METHODS = ("intentinf", *BASELINES)


def one_seed(sequences: Sequences, seed: int) -> dict[str, Any]:
    test, model = sequences.take(~sequences.is_training), intentinf.fit(sequences, seed=seed)
    evidence, owners = model.evidence(test), test.actions.owners
    posteriors = intentinf.infer(evidence, sampler="none")
    ours = evidence.probability(posteriors.prior)
    methods = {"intentinf": ours, **baseline_probabilities(sequences, seed)}
    return {
        **{name: steps.at_prefixes(posteriors.n_observed) for name, steps in methods.items()},
        "by_fraction": calibration_error(posteriors.probability, test.labels),
        "by_step": calibration_error(ours.values, test.labels[owners], owners),
        "decisions": calibration_metrics(model.calibration, evidence, posteriors.prior)[
            "decisions"
        ],
    }


class Scores:
    """Every method's scores on one log: lists with an entry per seed."""

    def __init__(self, sequences: Sequences, seeds: list[dict[str, Any]]) -> None:
        self.test = test = sequences.take(~sequences.is_training)
        self.credit, self.surprise = (
            {name: [score(seed[name], test.labels) for seed in seeds] for name in METHODS}
            for score in (credit, surprise)
        )
        self.by_fraction, self.by_step, self.decisions = (
            [seed[key] for seed in seeds] for key in ("by_fraction", "by_step", "decisions")
        )
        self.accuracy = {name: np.mean(self.credit[name]) for name in METHODS}
        self.log_loss = {name: np.mean(self.surprise[name]) for name in METHODS}
        self.rival = min(METHODS[1:], key=self.log_loss.__getitem__)
        self.ratio = self.log_loss["intentinf"] / self.log_loss[self.rival]

    def scores(self) -> list[str]:
        groups = real_users(self.test.table["user"].to_numpy(), self.test.virtual_users)
        ours, theirs = (np.mean(self.surprise[name], axis=0) for name in ("intentinf", self.rival))
        gap = paired_interval(ours - theirs, groups)
        return [
            *(f"{self.log_loss[name]:.3f}" for name in METHODS),
            f"{self.ratio:.2f}",
            f"{gap.mean:+.3f} ({gap.low:+.3f} to {gap.high:+.3f})",
        ]

    def rightness(self) -> list[str]:
        errors = np.concatenate([np.mean(self.by_fraction, 0), np.mean(self.by_step, 0)])
        return [*(f"{self.accuracy[name]:.1%}" for name in METHODS), *map("{:.3f}".format, errors)]

    def decided(self) -> Iterator[list[str]]:
        """A row for each error rate at which any seed decides."""
        for of_rate in zip(*self.decisions, strict=True):
            made = [one for one in of_rate if one["error"] is not None]
            if not made:
                continue
            decided, error, seen = (
                np.mean([one[key] for one in made])
                for key in ("decided", "error", "mean_fraction_seen")
            )
            rate = f"{made[0]['error_rate']:.0%}"
            yield [rate, str(len(made)), f"{decided:.0%}", f"{error:.1%}", f"{seen:.0%}"]


def main() -> None:
    logs = read_logs(parser(__doc__, "*").parse_args().logs)
    largest_first = sorted(logs, key=lambda name: -len(logs[name].steps))
    jobs = [(logs[name], seed) for name in largest_first for seed in SEEDS]
    found = iter(on_all_cores(lambda job: one_seed(*job), jobs))
    by_log = {name: [next(found) for _ in SEEDS] for name in largest_first}
    trials = {name: Scores(sequences, by_log[name]) for name, sequences in logs.items()}
    losses = [gmean([trial.log_loss[name] for trial in trials.values()]) for name in METHODS]
    accuracies = [np.mean([trial.accuracy[name] for trial in trials.values()]) for name in METHODS]
    ratio = gmean([trial.ratio for trial in trials.values()])
    print_table(
        ["Log loss", *METHODS, "Ratio", "Difference"],
        [
            *([name, *trial.scores()] for name, trial in trials.items()),
            ["Geometric mean", *map("{:.3f}".format, losses), f"{ratio:.2f}", ""],
        ],
    )
    print_table(
        ["Accuracy", *METHODS, "Error by fraction", "By chance", "Error by step", "By chance"],
        [
            *([name, *trial.rightness()] for name, trial in trials.items()),
            ["Mean", *map("{:.1%}".format, accuracies), *[""] * 4],
        ],
    )
    print_table(
        ["Log", "Rate", "Seeds that decide", "Decided", "Wrong", "Part seen"],
        ([name, *row] for name, trial in trials.items() for row in trial.decided()),
    )


if __name__ == "__main__":
    main()
