"""A log that was cut at its labels, scored as the streams that a live system would see."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier

from intentinf.bayes.config import LEARNED
from intentinf.data.ragged import Ragged
from intentinf.data.sequences import Sequences
from intentinf.recognition.model import Model
from intentinf.recognition.prediction import evidence_under

_WINDOWS = (1, 2, 4, 8, 16, 32)  # actions
_RECENT = 3  # steps whose pauses and features the window's classifier reads
_MOST_STEPS = 20_000  # to score, and to fit that classifier to


def stream_metrics(model: Model, sequences: Sequences, prior: np.ndarray) -> dict[str, Any]:
    """For the labelled sequences that are not for training; nothing if there are none."""
    is_test = (sequences.labels >= 0) & ~sequences.is_training
    if not is_test.any():
        return {}
    (training, labels), (test, truth) = (
        rejoined(sequences.take(part)) for part in (sequences.is_training, is_test)
    )
    priors = np.broadcast_to(prior, (len(test), len(prior)))
    ours = evidence_under(model, test, priors, LEARNED).probability(prior).values.argmax(axis=1)
    window, theirs = _sliding_window(model.encode(training), labels, model.encode(test))
    return {
        "steps": len(truth.values),
        "window": window,
        "methods": {
            "intentinf": following(ours, truth),
            "sliding_window": following(theirs, truth),
        },
    }


def rejoined(pieces: Sequences) -> tuple[Sequences, Ragged]:
    """Each stream's pieces end to end, and each step's label."""
    pieces = pieces.take(pieces.actions.offsets[:-1] < _MOST_STEPS)
    lengths = np.bincount(pieces.streams, pieces.lengths).astype(np.int64)
    table = pd.DataFrame(
        {
            "sequence_id": np.arange(len(lengths)).astype(str),
            "user": "",
            "split": "",
            "intention": "",
        }
    )
    truth = Ragged.from_lengths(pieces.labels[pieces.actions.owners], lengths)
    return replace(pieces, steps=pieces.uncut_steps, lengths=lengths, table=table), truth


def following(leaders: np.ndarray, truth: Ragged) -> dict[str, float | None]:
    """`delay` is the mean number of actions until a new intention leads, where it ever does."""
    is_right, is_first = leaders == truth.values, truth.positions == 0
    starts = np.flatnonzero(is_first | (np.diff(truth.values, prepend=-1) != 0))
    places = np.where(is_right, np.arange(len(is_right)), np.inf)
    delays = (np.minimum.reduceat(places, starts) - starts + 1)[~is_first[starts]]
    found = np.isfinite(delays)
    return {
        "right": float(is_right.mean()),
        "changes_found": float(found.mean()) if len(delays) else None,
        "delay": float(delays[found].mean()) if found.any() else None,
    }


def _sliding_window(training: Sequences, labels: Ragged, test: Sequences) -> tuple[int, np.ndarray]:
    """A random forest, on the window that does best on the last quarter of the training steps."""

    def forest(rows: Any, truth: np.ndarray) -> RandomForestClassifier:
        return RandomForestClassifier(100, min_samples_leaf=2, random_state=0).fit(rows, truth)

    def held_out_accuracy(window: int) -> float:
        rows, cut = _windows(training, window), 3 * len(labels.values) // 4
        return forest(rows[:cut], labels.values[:cut]).score(rows[cut:], labels.values[cut:])

    best = max(_WINDOWS, key=held_out_accuracy)
    return best, forest(_windows(training, best), labels.values).predict(_windows(test, best))


def _windows(streams: Sequences, window: int) -> sparse.csr_matrix:
    """By step: its action, the counts of those in the window, and the latest steps' cues."""
    actions, width = streams.actions, len(streams.action_names) + 1

    def marks(lag: int) -> sparse.csr_array:
        tokens = actions.lagged(lag, fill=-1) if lag else actions.values
        return sparse.eye_array(width, format="csr", dtype=np.float32)[tokens][:, :-1]

    levels = actions.like(np.asarray(streams.levels))
    cues = [levels.values, *(levels.lagged(lag, fill=0) for lag in range(1, _RECENT))]
    parts = [marks(0), sum(map(marks, range(window))), sparse.csr_array(np.hstack(cues))]
    return sparse.csr_matrix(sparse.hstack(parts, dtype=np.float32))
