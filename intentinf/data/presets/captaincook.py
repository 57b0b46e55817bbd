"""CaptainCook4D (Peddi et al. 2023): recipes as intentions, the verbs of their steps as actions."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from intentinf.data.config import CaptainCookConfig
from intentinf.data.formats.folders import existing_path
from intentinf.data.formats.opening import read_bytes, reading
from intentinf.data.labels import caseless, clean, counted
from intentinf.data.logs.categories import (
    natural,
)
from intentinf.data.sequences import GAP, TEST, TRAIN, VALIDATION, Sequences, gaps_between
from intentinf.data.splits import check_trainable
from intentinf.environment import cache_dir
from intentinf.errors import InputError, IntentinfError

BASE_URL = (
    "https://raw.githubusercontent.com/CaptainCook4D/annotations/"
    "a8a920a3293c4db27099a20ddbe3a3a9be1283e3/"
)
STEPS = "annotation_json/complete_step_annotations.json"
SPLITS = "data_splits/person_data_split_combined.json"
SHA256 = {
    STEPS: "54d274416ab4ad5c78edb748c758de0a7374f5b7cb2b58f3434cde82529e131b",
    SPLITS: "1ccb06b475871948946411205ace77e34081fa49f45fdd1ea62c24acdb42ea96",
}
_SHAPE_ERRORS = (ValueError, KeyError, TypeError, AttributeError)


def load(config: CaptainCookConfig, *, for_training: bool = True) -> Sequences:
    steps_file, splits_file = (
        _find(name, config) if config.path else _download(name) for name in (STEPS, SPLITS)
    )
    with reading(splits_file, "CaptainCook4D's split", *_SHAPE_ERRORS):
        listing = json.loads(read_bytes(splits_file))
        splits = {name: split for split in (TRAIN, VALIDATION, TEST) for name in listing[split]}
    actions, gaps, rows, n_skipped = [], [], [], 0
    with reading(steps_file, "CaptainCook4D's annotations", *_SHAPE_ERRORS):
        recordings = json.loads(read_bytes(steps_file))
        for name in sorted(recordings, key=natural):
            recording = recordings[name]
            verbs, starts = _performed(recording["steps"])
            actions.append(verbs)
            gaps.append(gaps_between(np.append(np.nan, starts[:-1]), starts))
            if name not in splits or not actions[-1]:
                raise InputError(f"{steps_file}: recording {name} has no split, or no steps.")
            n_skipped += len(recording["steps"]) - len(actions[-1])
            rows.append(
                {
                    "sequence_id": name,
                    "user": str(recording["person_id"]),
                    "split": splits[name],
                    "intention": clean(recording["activity_name"]),
                }
            )
    recipes = tuple(sorted({row["intention"] for row in rows}, key=caseless))
    sequences = Sequences.from_lists(config.name, actions, rows, recipes)
    steps = sequences.steps.assign(**{GAP: np.concatenate(gaps, dtype=np.float32)})
    sequences = replace(sequences, steps=steps)
    if for_training:
        check_trainable(sequences, steps_file)
    return sequences.noting(
        f"Left out {counted(n_skipped, 'step')} that the cooks did not perform."
    )


def _performed(steps: list[dict[str, Any]]) -> tuple[list[str], np.ndarray]:
    """Verbs and starts. A description reads `Pour-Pour 1 egg`; a skipped step starts below 0."""
    performed = [step for step in steps if step["start_time"] >= 0]
    performed.sort(key=lambda step: step["start_time"])
    verbs = [caseless(step["description"].partition("-")[0]) for step in performed]
    return verbs, np.array([step["start_time"] for step in performed], dtype=float)


def _find(name: str, config: CaptainCookConfig) -> Path:
    file_name = Path(name).name
    folder = existing_path(config.path, config.name, f"a folder that holds {file_name}")
    for path in (folder / name, folder / file_name):
        if path.is_file():
            return path
    raise InputError(f"{folder} is no folder with {file_name}; get it from {BASE_URL}{name}.")


def _download(name: str) -> Path:
    import pooch

    try:
        fetched = pooch.retrieve(
            BASE_URL + name, f"sha256:{SHA256[name]}", Path(name).name, cache_dir() / "captaincook"
        )
    except (OSError, ValueError) as error:
        cause = "its checksum differs" if type(error) is ValueError else type(error).__name__
        raise IntentinfError(
            f"Could not download {BASE_URL}{name} ({cause}); try again, or put it and the other "
            f"of {STEPS} and {SPLITS} in a folder and set dataset.path."
        ) from error
    return Path(fetched)
