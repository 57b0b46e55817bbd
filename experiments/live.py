"""The tracker on real logs: noticing a new intention, and following a change."""

from itertools import pairwise

import numpy as np
from sklearn.metrics import roc_auc_score

import intentinf
from experiments.real_logs import on_all_cores, parser, print_table, read_logs
from intentinf.data.sequences import Sequences
from intentinf.evaluation.cross_validation import by_fold
from intentinf.recognition.tracker import Belief, Tracker
from intentinf.training.config import Recipe
from intentinf.training.fitting import fit_sequences

SWITCH_RATE = 0.02


def follow(tracker: Tracker, sequences: Sequences, sequence: int) -> list[Belief]:
    return [tracker.update(sequences.action_names[code]) for code in sequences.actions[sequence]]


def novelty(sequences: Sequences) -> list[str]:
    """Each intention in turn is unknown to the model, and to its vocabulary."""
    test = sequences.take(~sequences.is_training)
    areas, caught, false_alarms = [], [], []
    for left_out in np.unique(test.labels):
        known = tuple(np.delete(sequences.intentions, left_out).tolist())
        model = fit_sequences(sequences.among(known), Recipe())
        last = [follow(model.track(), test, sequence)[-1] for sequence in range(len(test))]
        is_new, flagged = test.labels == left_out, np.array([belief.unfamiliar for belief in last])
        areas.append(roc_auc_score(is_new, [belief.novelty for belief in last]))
        caught.append(flagged[is_new].mean())
        false_alarms.append(flagged[~is_new].mean())
    return [
        f"{np.mean(areas):.3f}",
        f"{np.min(areas):.3f}",
        f"{np.mean(caught):.0%}",
        f"{np.mean(false_alarms):.0%}",
    ]


def switching(sequences: Sequences) -> list[str]:
    """Test sequences in random order as one stream, beside a tracker that is told each change."""
    model, test = intentinf.fit(sequences), sequences.take(~sequences.is_training)
    order = np.random.default_rng(0).permutation(len(test))
    changes = [
        after for before, after in pairwise(order) if test.labels[before] != test.labels[after]
    ]

    def is_right(switch_rate: float, is_told: bool = False) -> dict[int, list[bool]]:
        tracker, right = model.track(switch_rate=switch_rate), {}
        for sequence in order:
            if is_told:
                tracker.reset()
            truth = test.intentions[test.labels[sequence]]
            right[sequence] = [belief.leader == truth for belief in follow(tracker, test, sequence)]
        return right

    ours, told, neither = is_right(SWITCH_RATE), is_right(0, is_told=True), is_right(0)
    delays = [ours[each].index(True) + 1 for each in changes if any(ours[each])]
    rates = [np.concatenate(list(right.values())).mean() for right in (ours, told, neither)]
    return [f"{np.mean(delays):.1f}", *map("{:.0%}".format, [len(delays) / len(changes), *rates])]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=("novelty", "switching"))
    arguments.add_argument("--develop", action="store_true", help="test on a training fold")
    chosen = arguments.parse_args()
    logs = read_logs(chosen.logs)
    if chosen.develop:
        logs = {name: next(by_fold(sequences, 4, seed=0)) for name, sequences in logs.items()}
    for measure, header in {
        novelty: ["Mean AUROC", "Lowest", "New flagged", "Known flagged"],
        switching: ["Delay", "Changes found", "Right", "Right, if reset", "Right, with neither"],
    }.items():
        if chosen.only in (None, measure.__name__):
            found = zip(logs, on_all_cores(measure, logs.values()), strict=True)
            print_table(["Log", *header], ([name, *cells] for name, cells in found))


if __name__ == "__main__":
    main()
