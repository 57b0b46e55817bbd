"""Microseconds an action on one core: a tracker, sessions, the ONNX file, and LightGBM."""

import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import onnxruntime

import intentinf
from experiments.real_logs import parser, print_table, read_logs
from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.data.ragged import prefix_lengths
from intentinf.data.sequences import Sequences
from intentinf.evaluation.baselines import PrefixCounts
from intentinf.recognition.model import Model

BATCH, TREES, SECONDS = 1000, 800, 1.0
OTHERS = ("ngram", "shared", "tcn", "transformer")


def microseconds(call: Callable[[], object]) -> float:
    """The median of about a second's calls."""
    moments = [time.perf_counter()]
    while len(moments) < 6 or moments[-1] - moments[0] < SECONDS:
        call()
        moments.append(time.perf_counter())
    return 1e6 * np.median(np.diff(moments))


def ours(model: Model, sequences: Sequences, **options: float) -> tuple[float, float]:
    actions = cycle(sequences.steps["action"].tolist())
    tracker, sessions = model.track(**options), model.sessions(**options)
    return (
        microseconds(lambda: tracker.update(next(actions))),
        microseconds(lambda: sessions.update(range(BATCH), islice(actions, BATCH))) / BATCH,
    )


def exported(model: Model) -> Iterator[float]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with TemporaryDirectory() as folder:
        model.export(Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)
    for size in (1, BATCH):
        state = np.zeros((size, session.get_inputs()[1].shape[1]), np.float32)
        inputs = {"action": np.arange(size) % len(model.actions), "state": state}
        yield microseconds(lambda inputs=inputs: session.run(None, inputs)) / size


def boosted(sequences: Sequences) -> Iterator[float]:
    """Its clock covers the trees alone, and not the counting of n-grams."""
    tokens, n_intentions = sequences.actions, len(sequences.intentions)
    seen = prefix_lengths(tokens.lengths, TEN_FRACTIONS)
    rows = PrefixCounts(tokens, len(sequences.action_names)).of_prefixes(tokens, seen).toarray()
    settings = {
        "objective": "multiclass",
        "num_class": n_intentions,
        "num_leaves": 8,
        "verbose": -1,
    }
    labelled = lightgbm.Dataset(rows, sequences.labels.repeat(seen.shape[1]))
    trees = lightgbm.train(settings | {"num_threads": 1}, labelled, TREES // n_intentions)
    for size in (1, BATCH):
        yield microseconds(lambda size=size: trees.predict(rows[:size], num_threads=1)) / size


def rows(sequences: Sequences) -> Iterator[tuple[str, object]]:
    model = intentinf.fit(sequences)
    yield "Python", ours(model, sequences)
    yield "`switch_rate=0.02`", ours(model, sequences, switch_rate=0.02)
    yield "ONNX Runtime", exported(model)
    yield f"LightGBM, {TREES} trees", boosted(sequences)
    for name in OTHERS:
        other = intentinf.fit(sequences, model=name, trainer={"max_epochs": 1})
        yield f"`model={name}`", ours(other, sequences)


def main() -> None:
    sequences = next(iter(read_logs(parser(__doc__).parse_args().logs[:1]).values()))
    print_table(
        ["", "One at a time", f"{BATCH:,} at once"],
        ([name, *map("{:,.0f}".format, times)] for name, times in rows(sequences)),
    )


if __name__ == "__main__":
    main()
