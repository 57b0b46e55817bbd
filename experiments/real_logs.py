"""The real logs that the experiments run on, and the table that they print."""

import argparse
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from intentinf.data.config import EventsConfig
from intentinf.data.loading import load_sequences
from intentinf.data.sequences import Sequences


def parser(description: str | None) -> argparse.ArgumentParser:
    data = os.environ.get("INTENTINF_TEST_DATA")
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument(
        "logs",
        nargs="*" if data else "+",
        type=Path,
        default=sorted(Path(data, "events").glob("*.csv")) if data else None,
        help="event logs; by default those in $INTENTINF_TEST_DATA/events",
    )
    return arguments


def read_logs(paths: Sequence[Path]) -> dict[str, Sequences]:
    torch.set_num_threads(1)
    return {path.stem: load_sequences(EventsConfig(path=str(path))) for path in paths}


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("|", " | ".join(header), "|")
    print("|" + "---|" * len(header))
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
    print()
