"""Breakfast Actions (Kuehne, Arslan and Serre 2014), from the authors' XML annotations."""

import re
from itertools import groupby

from intentinf.data.config import BreakfastConfig
from intentinf.data.formats.folders import existing_path
from intentinf.data.formats.opening import members
from intentinf.data.formats.xes import elements
from intentinf.data.labels import counted
from intentinf.data.sequences import TEST, TRAIN, Sequences
from intentinf.data.splits import check_trainable
from intentinf.errors import InputError

SOURCE = "demo_breakfast/segmentation of https://github.com/hildekuehne/HTK_actionRecognition"
TESTED = {1: range(3, 16), 2: range(16, 29), 3: range(29, 42), 4: range(42, 55)}
_SILENCE = "SIL"
_MAX_FILE_BYTES = 1_000_000  # the real ones have about a thousand
_NAME = re.compile(r"(?P<user>P\d+)_(?P<camera>[a-z]+\d+)_P\d+_(?P<dish>[a-z]+)")


def load(config: BreakfastConfig, *, for_training: bool = True) -> Sequences:
    path = existing_path(config.path, config.name, f"the folder {SOURCE}, or an archive of it")
    views: dict[tuple[str, str], dict[str, list[str]]] = {}
    with members(path, "P*.xml") as files:
        for name, file in files:
            source = f"{path}/{name}"
            parts = _NAME.fullmatch(name.stem)
            if not parts:
                raise InputError(f"{source} is not named like P03_cam01_P03_tea.xml; move it.")
            cameras = views.setdefault((parts["user"], parts["dish"]), {})
            cameras[name.stem] = _actions(file.read(_MAX_FILE_BYTES), source)
    if not views:
        raise InputError(f"{path} holds no file like P03_cam01_P03_tea.xml; get {SOURCE}.")
    actions, rows = [], []
    # Every camera saw the same performance, which must count once: by its fullest annotation.
    kept = {_fullest(cameras): performance for performance, cameras in views.items()}
    for view, (user, dish) in sorted(kept.items()):
        split = TEST if int(user[1:]) in TESTED[config.fold] else TRAIN
        actions.append(views[user, dish][view])
        rows.append({"sequence_id": view, "user": user, "split": split, "intention": dish})
    sequences = Sequences.from_lists(
        config.name, actions, rows, tuple(sorted({d for _, d in views}))
    )
    if for_training:
        check_trainable(sequences, path)
    n_files = counted(sum(map(len, views.values())), "file")
    return sequences.noting(
        f"Kept one camera for each performance in {n_files}, without {_SILENCE}."
    )


def _fullest(cameras: dict[str, list[str]]) -> str:
    return max(sorted(cameras), key=lambda name: len(cameras[name]))


def _actions(raw: bytes, source: str) -> list[str]:
    names = [label.get("name", "") for label in elements(raw, ("MotionLabel",), source)]
    # An action that the annotators cut into several segments is one action.
    actions = [name for name, _ in groupby(name for name in names if name != _SILENCE)]
    if not actions or not all(actions):
        raise InputError(f"{source} has no actions, or one without a name; get {SOURCE}.")
    return actions
