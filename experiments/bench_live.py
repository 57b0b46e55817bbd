"""Live tracking on one core, beside the first release and LightGBM; then at scale."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from itertools import chain, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import onnxruntime

import intentinf
from experiments.bench_reading import in_new_process
from experiments.earlier import FIRST_RELEASE, at_revision
from experiments.real_logs import parser, print_table, read_logs
from experiments.simulate_log import simulate_log
from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.data.ragged import prefix_lengths
from intentinf.data.sequences import Sequences
from intentinf.evaluation.baselines import PrefixCounts
from intentinf.recognition.model import Model

BATCH, TREES, SECONDS = 1000, 800, 1.0
BRIEFLY = {"max_epochs": 1}
OTHERS = ("gru", "ngram", "shared", "tcn", "transformer")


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


def lone_update(path: str) -> float:
    import time

    import numpy as np
    import pandas as pd
    import torch

    import intentinf

    torch.set_num_threads(1)
    tracker, moments = intentinf.fit(path, trainer={"max_epochs": 1}).track(), []
    for action in pd.read_csv(path)["action"][:2000]:
        tracker.update(action)
        moments.append(time.perf_counter())
    return 1e6 * np.median(np.diff(moments))


def rows(sequences: Sequences, path: Path) -> Iterator[tuple[str, object]]:
    model = intentinf.fit(sequences)
    yield "Python", ours(model, sequences)
    yield f"Python at {FIRST_RELEASE}", [at_revision(FIRST_RELEASE, lone_update, str(path))] * 2
    yield "`switch_rate=0.02`", ours(model, sequences, switch_rate=0.02)
    yield "ONNX Runtime", exported(model)
    yield f"LightGBM, {TREES} trees", boosted(sequences)
    for name in OTHERS:
        other = intentinf.fit(sequences, model=name, trainer=BRIEFLY)
        yield f"`model={name}`", ours(other, sequences)


def many_intentions() -> Iterator[list[str]]:
    log = simulate_log(1000, n_intentions=200, mean_length=10)
    for name in ("lstm", "ngram"):
        model = intentinf.fit(log, model=name, trainer=BRIEFLY | {"folds": 0})
        tracker, actions = model.track(), cycle(log["action"])
        took = microseconds(lambda tracker=tracker, actions=actions: tracker.update(next(actions)))
        yield [f"An update with 200 intentions, `model={name}`", f"{took:,.0f} µs"]


def session_memory() -> Iterator[list[str]]:
    log = simulate_log(1200, n_intentions=20, mean_length=20)
    log["action"] = np.random.default_rng(0).permutation(len(log)) % 3400
    model = intentinf.fit(log, trainer=BRIEFLY | {"folds": 0})
    sessions, actions, size = model.sessions(), cycle(log["action"]), 200
    model.sessions().update(range(size), islice(actions, size))
    tracemalloc.start()
    for step in range(1, 41):
        sessions.update(range(size), islice(actions, size))
        if step in (1, 20, 40):
            label = f"A session with 3,400 actions and 20 intentions, after {step} different ones"
            yield [label, f"{tracemalloc.get_traced_memory()[0] / size / 1000:.0f} kB"]
    tracemalloc.stop()


def scoring(log: str, model: str) -> list[float]:
    import resource
    import time

    import torch

    import intentinf

    torch.set_num_threads(1)
    intentinf.load(model).predict(log, sampler="none")
    return [time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6]


def batch(n_sequences: int) -> Iterator[list[str]]:
    with TemporaryDirectory() as folder:
        log, model = str(Path(folder, "log.parquet")), str(Path(folder, "model"))
        in_new_process(write_log, log, n_sequences)
        intentinf.fit(simulate_log(400, n_intentions=10, mean_length=10)).save(model)
        seconds, gigabytes = at_revision(None, scoring, log, model)
    label = f'`predict` with `sampler="none"`: {n_sequences:,} sequences of about 10 actions'
    yield [label, f"{seconds:.0f} CPU seconds, {gigabytes:.1f} GB"]


def write_log(path: str, n_sequences: int) -> None:
    simulate_log(n_sequences, n_intentions=10, mean_length=10).to_parquet(path)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sequences", type=int, default=1_000_000)
    options = arguments.parse_args()
    path = options.logs[0].resolve()
    sequences = next(iter(read_logs([path]).values()))
    print_table(
        ["Microseconds an action", "One at a time", f"{BATCH:,} at once"],
        ([name, *map("{:,.0f}".format, times)] for name, times in rows(sequences, path)),
    )
    at_scale = chain(batch(options.sequences), many_intentions(), session_memory())
    print_table(["Simulated", "Takes"], at_scale)


if __name__ == "__main__":
    main()
