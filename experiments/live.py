"""The tracker on real logs: noticing a new intention, following a change, and its speed."""

import time
import tracemalloc
from itertools import cycle, islice, pairwise

import numpy as np
from sklearn.metrics import roc_auc_score

import intentinf
from experiments.real_logs import parser, print_table, read_logs
from intentinf.data.sequences import Sequences
from intentinf.evaluation.cross_validation import by_fold
from intentinf.recognition.model import Model
from intentinf.recognition.tracker import Belief, Tracker
from intentinf.training.config import Recipe
from intentinf.training.fitting import fit_sequences

SWITCH_RATE = 0.02
STREAM = 100_000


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


def switching(model: Model, sequences: Sequences) -> list[str]:
    """Test sequences in random order as one stream, beside a tracker that is told each change."""
    test = sequences.take(~sequences.is_training)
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


def latency(model: Model, sequences: Sequences) -> list[str]:
    actions = cycle(sequences.action_names[code] for code in sequences.actions.values)

    def milliseconds(tracker: Tracker, count: int) -> np.ndarray:
        moments = [time.perf_counter()]
        for action in islice(actions, count):
            tracker.update(action)
            moments.append(time.perf_counter())
        return 1000 * np.diff(moments)

    tracker = model.track()
    times = milliseconds(tracker, STREAM)
    tracemalloc.start()
    held = []
    for _ in range(2):
        milliseconds(tracker, 5000)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    return [
        str(len(model.intentions)),
        f"{np.median(times[:1000]):.2f}",
        f"{np.median(times[-1000:]):.2f}",
        f"{(held[1] - held[0]) / 1000:+.1f} kB",
        f"{np.median(milliseconds(model.track(switch_rate=SWITCH_RATE), 1000)):.2f}",
        f"{np.median(milliseconds(model.track(share_window=20), 200)):.1f}",
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=("novelty", "switching", "latency"))
    arguments.add_argument("--develop", action="store_true", help="test on a training fold")
    chosen = arguments.parse_args()
    logs = read_logs(chosen.logs)
    if chosen.develop:
        logs = {name: next(by_fold(sequences, 4, seed=0)) for name, sequences in logs.items()}
    if chosen.only in (None, "novelty"):
        header = ["Log", "Mean AUROC", "Lowest", "New flagged", "Known flagged"]
        print_table(header, ([name, *novelty(sequences)] for name, sequences in logs.items()))
    for measure, header in {
        switching: ["Delay", "Changes found", "Right", "Right, if reset", "Right, with neither"],
        latency: ["Intentions", "First", "Last", "Memory", "Switching", "Share of 20"],
    }.items():
        if chosen.only in (None, measure.__name__):
            rows = (
                [name, *measure(intentinf.fit(sequences), sequences)]
                for name, sequences in logs.items()
            )
            print_table(["Log", *header], rows)


if __name__ == "__main__":
    main()
