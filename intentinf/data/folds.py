"""Folds that keep each user whole, keep copies together and spread each intention evenly."""

import warnings

import numpy as np
import pandas as pd

from intentinf.data.copies import originals
from intentinf.data.sequences import Sequences

_A_FOLD = 0.25  # of the sequences
_MOST_GROUPS = 400


def deal_folds(sequences: Sequences, n_folds: int, seed: int) -> np.ndarray:
    """The fold of each labelled sequence; none is empty, so there may be fewer."""
    return deal_groups(sequences.labels, with_copies(people(sequences), sequences), n_folds, seed)


def deal_groups(labels: np.ndarray, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    from sklearn.model_selection import StratifiedGroupKFold

    # The splitter takes groups in the order of their numbers, and slowly, so many are bundled.
    shuffled = np.random.default_rng(seed).permutation(groups.max() + 1)
    groups = shuffled[groups]
    if len(shuffled) > _MOST_GROUPS:
        first_labels = pd.Series(labels).groupby(groups).first().sort_values(kind="stable")
        groups = first_labels.index.get_indexer(groups) % _MOST_GROUPS
    n_folds = min(n_folds, len(np.unique(groups)), np.bincount(labels).max())
    folds = np.zeros(len(labels), dtype=np.int64)
    if n_folds > 1:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            splits = StratifiedGroupKFold(n_folds).split(labels, labels, groups)
            for fold, (_, members) in enumerate(splits):
                folds[members] = fold
    return np.unique(folds, return_inverse=True)[1]


def people(sequences: Sequences) -> np.ndarray:
    """A user's sequences are one group, except in an intention that nobody else performed."""
    users = sequences.table["user"]
    performers = users.groupby(sequences.labels).transform("nunique")
    return by_user(users.where((performers > 1) & (not sequences.virtual_users), ""))


def people_of(users: pd.Series, virtual: bool) -> np.ndarray:
    """A number for each sequence. Where there are not several real users, each is its own."""
    return by_user(users.where((users.nunique() > 1 and not virtual) & (users != ""), ""))


def by_user(users: pd.Series) -> np.ndarray:
    """Group numbers from 0. A sequence without a user is a group of its own."""
    codes = np.where(users == "", -1 - np.arange(len(users)), pd.factorize(users, sort=True)[0])
    return np.unique(codes, return_inverse=True)[1]


def with_copies(groups: np.ndarray, sequences: Sequences) -> np.ndarray:
    """The groups, joined where one has a copy of another's sequence.

    People who follow one recipe would be chained into a single group, so none grows past a fold.
    If that leaves a fold's worth of copies apart, the groups were no people: copies alone count.
    """
    original = originals(sequences)
    apart = groups != groups[original]
    if not apart.any():
        return groups
    joined, sizes = np.arange(groups.max() + 1), np.bincount(groups)
    largest = max(_A_FOLD * len(groups), np.bincount(original).max())

    def root(group: int) -> int:
        while joined[group] != group:
            group = joined[group]
        return group

    for pair in zip(groups[apart], groups[original[apart]], strict=True):
        smaller, larger = sorted(map(root, pair), key=sizes.__getitem__)
        if smaller != larger and sizes[smaller] + sizes[larger] <= largest:
            joined[smaller] = larger
            sizes[larger] += sizes[smaller]
    groups = np.array([root(group) for group in range(len(joined))])[groups]
    if (groups != groups[original]).mean() > _A_FOLD:
        groups = original
    return np.unique(groups, return_inverse=True)[1]
