"""Two real logs as uncut streams: a tracker with the learned switch rate, and a sliding window."""

import argparse
import os
from pathlib import Path

import numpy as np

import intentinf
from experiments.real_logs import print_table
from intentinf.data.loading import read_events
from intentinf.evaluation.streams import stream_metrics

# Kasteren is one stream. In Breakfast, each person's dishes are joined end to end.
LOGS = {
    "kasteren": {"sequence_column": "", "order_column": "timestamp", "feature_columns": ["hour"]},
    "breakfast": {"sequence_column": "user", "order_column": ""},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--develop", action="store_true", help="test on the training split's end")
    is_developing, rows = parser.parse_args().develop, []
    for name, reading in LOGS.items():
        [path] = Path(os.environ["INTENTINF_TEST_DATA"]).glob(f"*/{name}.csv*")
        sequences = read_events(path, {"cut": "intention", **reading}, for_training=True)
        if is_developing:
            sequences = sequences.take(sequences.is_training)
            is_early = np.arange(len(sequences)) < 0.7 * len(sequences)
            sequences = sequences.assign(split=np.where(is_early, "train", "test"))
        model = intentinf.fit(sequences)
        for method, scores in stream_metrics(model, sequences, model.calibration.prior)[
            "methods"
        ].items():
            right, found, delay = scores.values()
            rows.append([name, method, f"{right:.1%}", f"{found:.0%}", f"{delay:.1f}"])
    print_table(["Log", "Method", "Steps right", "Changes found", "Delay"], rows)


if __name__ == "__main__":
    main()
