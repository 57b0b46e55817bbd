"""The real logs that the experiments run on, and the table that they print."""

import argparse
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from joblib import Parallel, delayed, parallel_config

from intentinf.data.config import EventsConfig
from intentinf.data.loading import load_sequences
from intentinf.data.sequences import Sequences

# What the logs of docs/accuracy.md hold beside their actions and times.
READING: dict[str, dict[str, Any]] = {
    "captaincook_timed": {"feature_columns": ["duration"]},
    "ikea_video": {"feature_columns": ["duration"], "probability_prefix": "p:"},
    "kasteren": {"feature_columns": ["hour"]},
    "miniwob_timed": {"feature_columns": ["x", "y"]},
    "star": {"feature_columns": ["words"]},
}


def parser(description: str | None, folders: str = "events") -> argparse.ArgumentParser:
    data = os.environ.get("INTENTINF_TEST_DATA")
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument(
        "logs",
        nargs="*" if data else "+",
        type=Path,
        default=sorted(Path(data).glob(f"{folders}/*.csv*")) if data else None,
        help="event logs; by default those under $INTENTINF_TEST_DATA",
    )
    return arguments


def read_logs(paths: Sequence[Path]) -> dict[str, Sequences]:
    torch.set_num_threads(1)
    named = {path.name.partition(".")[0]: str(path) for path in paths}
    return {
        name: load_sequences(EventsConfig(path=path, **READING.get(name, {})))
        for name, path in named.items()
    }


def on_all_cores(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with parallel_config("loky", inner_max_num_threads=1):
        return Parallel(n_jobs=-1, batch_size=1)(map(delayed(work), items))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("|", " | ".join(header), "|")
    print("|" + "---|" * len(header))
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
    print()
