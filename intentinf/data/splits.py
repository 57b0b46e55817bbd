"""What splits are called, and how test sequences are set aside and dealt to users."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from intentinf.data.config import MIN_TRAINING_SEQUENCES, PAPER_ACTIVITIES
from intentinf.data.folds import by_user, with_copies
from intentinf.data.labels import caseless, counted, listed
from intentinf.data.sequences import TEST, TRAIN, VALIDATION, Sequences
from intentinf.errors import InputError

_SPELLINGS = {
    TRAIN: r"train(?:ing)?|trn|trainval",
    VALIDATION: r"val(?:id(?:ate|ation)?)?|dev(?:el(?:opment)?)?",
    TEST: r"test(?:ing)?|tst|holdout|heldout|eval(?:uation)?",
}
_COPIES_ACROSS_USERS = "split by sequence, since many are copies of another user's"
# How many sequences of each activity one user gets.
HANDS = {
    "test1": dict(zip(PAPER_ACTIVITIES, (1, 2, 3), strict=True)),
    "test2": dict(zip(PAPER_ACTIVITIES, (1, 5, 5), strict=True)),
}


def split_name(text: str) -> str | None:
    """Our name for a split as people spell it: `Training set` is train, `Test 2` is test2."""
    letters = re.sub(r"[\W_]", "", caseless(text))
    for name, pattern in _SPELLINGS.items():
        if match := re.fullmatch(rf"(?:{pattern})(?:set|data|split)?(\d*)", letters):
            return name + match[1] if name == TEST else name
    return None


def hold_out(sequences: Sequences, fraction: float, seed: int) -> Sequences:
    """Move about this fraction of the `train` sequences to `test`: whole users, if possible."""
    training = sequences.take(sequences.is_training)
    users, labels = training.table["user"], training.labels
    has_users = users[users != ""].nunique() > 1
    groups = pd.factorize(
        with_copies(by_user(users.where(has_users & (users != ""), "")), training)
    )[0]
    is_free = ~np.isin(groups, groups[training.table["split"] == VALIDATION])
    rng = np.random.default_rng(seed)
    if has_users:
        wanted = fraction * (training.table["split"] == TRAIN).sum()
        held = _whole_groups(groups, labels, is_free, wanted, fraction, rng)
        if not held.any():
            raise InputError(
                "No user can be held out for testing and leave every intention "
                f"{MIN_TRAINING_SEQUENCES} training sequences; add users, give a split column, "
                "or split by sequence with dataset.user_column=''."
            )
        tested = set(users[held]) - {""}
        is_whole = tested.isdisjoint(users[~held])
        how = f"all of {counted(len(tested), 'user')}" if is_whole else _COPIES_ACROSS_USERS
    else:
        held = _of_each_intention(groups, labels, is_free, fraction, rng)
        how = "split by sequence, some of each intention"
    splits = sequences.table["split"].to_numpy(dtype=object, copy=True)
    splits[np.flatnonzero(sequences.is_training)[held]] = TEST
    note = f"Held out {counted(held.sum(), 'sequence')} for testing: {how}."
    return sequences.assign(split=splits).noting(note)


def _whole_groups(
    groups: np.ndarray,
    labels: np.ndarray,
    is_free: np.ndarray,
    wanted: float,
    fraction: float,
    rng: np.random.Generator,
) -> np.ndarray:
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    # However the users fall, training keeps at least half of what a split by sequence would.
    totals = np.bincount(labels)
    spare = np.minimum(totals - MIN_TRAINING_SEQUENCES, np.ceil(totals * (1 + fraction) / 2))
    held = np.zeros(len(groups), dtype=bool)
    n_held = 0
    for group in rng.permutation(len(members)):
        rows = members[group]
        if n_held >= wanted:
            break
        counts = np.bincount(labels[rows], minlength=len(spare))
        overshoots = n_held > 0 and n_held + len(rows) / 2 > wanted
        if not overshoots and (counts <= spare).all() and is_free[rows[0]]:
            held[rows] = True
            spare = spare - counts
            n_held += len(rows)
    return held


def _of_each_intention(
    groups: np.ndarray,
    labels: np.ndarray,
    is_free: np.ndarray,
    fraction: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """A group's first sequence is drawn, and its copies follow."""
    is_first, drawn = ~pd.Series(groups).duplicated().to_numpy(), []
    for label, total in enumerate(np.bincount(labels[is_first])):
        rows = np.flatnonzero(is_first & is_free & (labels == label))
        most = max(0, total - MIN_TRAINING_SEQUENCES)
        drawn.append(rng.permutation(rows)[: min(max(1, round(fraction * len(rows))), most)])
    return np.isin(groups, groups[np.concatenate(drawn)])


def check_trainable(sequences: Sequences, source: object) -> None:
    if len(sequences.intentions) < 2:
        found = f"only {listed(sequences.intentions)}" if sequences.intentions else "none"
        raise InputError(
            f"{source}: training needs at least two intentions, and found {found}; "
            "check dataset.intention_column."
        )
    counts = np.bincount(
        sequences.labels[sequences.is_training], minlength=len(sequences.intentions)
    )
    scarce = np.flatnonzero(counts < MIN_TRAINING_SEQUENCES)
    if len(scarce):
        example = sequences.table["sequence_id"][sequences.labels == scarce[0]][:1]
        where = f" (see sequence {listed(example)})" if len(example) else ""
        raise InputError(
            f"{source}: fewer than {MIN_TRAINING_SEQUENCES} training sequences have the intention "
            f"{listed(sequences.intentions[index] for index in scarce)}{where}; correct the label, "
            "add sequences, or keep only the others with dataset.intentions=[a,b]."
        )
    if sequences.actions.lengths.max() == 1:
        raise InputError(
            f"{source}: every sequence has a single action; check dataset.sequence_column, "
            "or set dataset.action_separator if a cell holds several."
        )


def deal_to_virtual_users(sequences: Sequences, seed: int) -> Sequences:
    """Make as many full hands as each test set allows. Leftover sequences have no user."""
    rng = np.random.default_rng(seed)
    table = sequences.table
    users = np.full(len(sequences), "", dtype=object)
    for split, hand in HANDS.items():
        piles = {
            activity: np.flatnonzero((table["split"] == split) & (table["intention"] == activity))
            for activity in hand
        }
        n_users = min(len(piles[activity]) // count for activity, count in hand.items())
        width = len(str(n_users))
        names = [f"{split}-user{number:0{width}}" for number in range(1, n_users + 1)]
        for activity, count in hand.items():
            users[rng.permutation(piles[activity])[: n_users * count]] = names * count
    return replace(sequences.assign(user=users), virtual_users=True)
