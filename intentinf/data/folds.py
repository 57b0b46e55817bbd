"""Folds that keep each user whole and spread each intention evenly."""

import numpy as np
import pandas as pd

from intentinf.data.corpus import Corpus


def deal_folds(corpus: Corpus, n_folds: int, seed: int) -> np.ndarray:
    """The fold of each sequence of a labelled corpus; none is empty, so there may be fewer."""
    labels, groups = corpus.labels, _groups(corpus)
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


def _groups(corpus: Corpus) -> np.ndarray:
    """A user's sequences are one group, except in an intention that nobody else performed."""
    users = corpus.sequences["user"]
    performers = users.groupby(corpus.labels).transform("nunique")
    alone = ((users == "") | (performers == 1) | corpus.virtual_users).to_numpy()
    codes = np.where(alone, -1 - np.arange(len(users)), pd.factorize(users, sort=True)[0])
    return np.unique(codes, return_inverse=True)[1]
