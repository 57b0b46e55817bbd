"""Time and peak memory of reading simulated logs, and a simulated file in WAH's layout.

    python -m experiments.bench_reading [--events 5000000] [--wah-mb 2000]

Each file is read by a new process. Times include importing the reader and its libraries.
"""

import argparse
import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from random import Random
from typing import Any

from intentinf.data.config import PAPER_ACTIVITIES, EventsConfig, WahConfig

MEAN_LENGTH = 40
# A format, what gives the order, and whether the sequences' rows are shuffled together.
LOGS = [
    ("csv", "step", False),
    ("csv", "step", True),
    ("csv", "ISO text", False),
    ("csv", "day-first text", False),
    ("parquet", "step", False),
    ("parquet", "ISO text", False),
]


def write_log(path: Path, n_events: int, order: str, shuffled: bool) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv
    import pyarrow.parquet

    from experiments.simulate_log import simulate_log

    log = simulate_log(n_events // MEAN_LENGTH, n_intentions=10, mean_length=MEAN_LENGTH)
    table = pa.Table.from_pandas(log.sample(frac=1, random_state=0) if shuffled else log)
    table = table.select(list(log.columns)).replace_schema_metadata()
    if order != "step":
        # Distinct milliseconds, over about a year at five million events.
        gaps = np.random.default_rng(0).integers(1, 12_000, len(log))
        times = pa.array(np.datetime64("2024-01-01", "ms") + gaps.cumsum())
        iso = times.cast(pa.string())
        day_first = pc.replace_substring_regex(iso, r"^(\d+)-(\d+)-(\d+)", r"\3/\2/\1")
        text = iso if order == "ISO text" else day_first
        table = table.drop_columns("step").append_column("timestamp", text)
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    else:
        pyarrow.parquet.write_table(table, path, store_schema=False)


def write_wah(folder: Path, megabytes: int) -> None:
    from intentinf.data.presets.wah import SPLITS
    from intentinf.data.presets.wah_sim import simulate_episode

    rng = Random(0)
    node = {"class_name": "kitchencabinets", "category": "Furniture", "states": ["CLOSED"]}
    graph = json.dumps([{"id": number, **node} for number in range(135)])
    folder.mkdir()
    for part in SPLITS:
        size = megabytes * 10**6 if part == "train" else 10**6
        with (folder / f"gather_data_actiongraph_{part}.json").open("w") as file:
            file.write(f'{{"{part}_data": [')
            for number, activity in enumerate(cycle(PAPER_ACTIVITIES)):
                steps = [[f"{action} (1)"] for action in simulate_episode(activity, rng)]
                file.write(
                    f'{{"name": "logs_agent_{number}_{activity}", '
                    f'"graphs": [{", ".join([graph] * len(steps))}], '
                    f'"valid_action_with_walk": {json.dumps(steps)}}}'
                )
                if file.tell() >= size and number > 5:
                    break
                file.write(", ")
            file.write("]}")


def read(config: Any) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    from intentinf.data.loading import load_sequences

    n_events = len(load_sequences(config).actions.values)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return f"{n_events:,} | {wall:.1f} | {cpu:.1f} | {peak / 1e6:,.0f}"


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    """A child starts with its parent's peak memory, so this process does nothing large itself."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the readers; 0 skips a part.")
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--wah-mb", type=int, default=2000)
    args = parser.parse_args()
    print("| Simulated input | File, MB | Events | Seconds | CPU seconds | Peak memory, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["INTENTINF_CACHE"] = scratch
        for suffix, order, shuffled in LOGS if args.events else ():
            path = Path(scratch, f"log.{suffix}")
            for n_events in (args.events // 10, args.events):
                in_new_process(write_log, path, n_events, order, shuffled)
                result = in_new_process(read, EventsConfig(path=str(path)))
                name = f"{suffix}, {order}{', shuffled' * shuffled}"
                print(f"| {name} | {path.stat().st_size / 1e6:,.0f} | {result} |", flush=True)
        if args.wah_mb:
            folder = Path(scratch, "watch_data")
            in_new_process(write_wah, folder, args.wah_mb)
            for name in ("WAH's layout", "WAH's layout, cached"):
                result = in_new_process(read, WahConfig(path=str(folder)))
                print(f"| {name} | {args.wah_mb:,} | {result} |", flush=True)


if __name__ == "__main__":
    main()
