"""Folds that keep each user whole, keep copies together and spread each intention evenly."""

import numpy as np
import pandas as pd

from intentinf.data.copies import originals
from intentinf.data.corpus import Corpus

_A_FOLD = 0.25  # of the sequences


def deal_folds(corpus: Corpus, n_folds: int, seed: int) -> np.ndarray:
    """The fold of each sequence of a labelled corpus; none is empty, so there may be fewer."""
    labels, groups = corpus.labels, with_copies(people(corpus), corpus)
    shares = np.zeros((groups.max() + 1, len(corpus.intentions)))
    np.add.at(shares, (groups, labels), 1 / np.bincount(labels)[labels])

    shuffled = np.random.default_rng(seed).permutation(len(shares))
    # Those who hold most of an intention choose first, while there is room to keep them apart.
    order = shuffled[np.argsort(-shares.max(axis=1)[shuffled].round(1), kind="stable")]
    loads = np.zeros((n_folds, shares.shape[1]))
    fold_of_group = np.empty(len(shares), dtype=np.int64)
    for group in order:
        fold = np.lexsort([loads.sum(axis=1), loads @ shares[group]])[0]
        fold_of_group[group] = fold
        loads[fold] += shares[group]
    return fold_of_group[groups]


def people(corpus: Corpus) -> np.ndarray:
    """A user's sequences are one group, except in an intention that nobody else performed."""
    users = corpus.sequences["user"]
    performers = users.groupby(corpus.labels).transform("nunique")
    return by_user(users.where((performers > 1) & (not corpus.virtual_users), ""))


def by_user(users: pd.Series) -> np.ndarray:
    """Group numbers from 0. A sequence without a user is a group of its own."""
    codes = np.where(users == "", -1 - np.arange(len(users)), pd.factorize(users, sort=True)[0])
    return np.unique(codes, return_inverse=True)[1]


def with_copies(groups: np.ndarray, corpus: Corpus) -> np.ndarray:
    """The groups, joined where one has a copy of another's sequence.

    People who follow one recipe would be chained into a single group, so none grows past a fold.
    If that leaves a fold's worth of copies apart, the groups were no people: copies alone count.
    """
    original = originals(corpus)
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
