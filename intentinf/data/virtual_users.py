"""Watch-And-Help has no people, so the paper deals its test sequences to virtual users."""

from dataclasses import replace

import numpy as np

from intentinf.data.config import PAPER_ACTIVITIES
from intentinf.data.corpus import Corpus

# How many sequences of each activity one user gets.
HANDS = {
    "test1": dict(zip(PAPER_ACTIVITIES, (1, 2, 3), strict=True)),
    "test2": dict(zip(PAPER_ACTIVITIES, (1, 5, 5), strict=True)),
}


def deal_to_virtual_users(corpus: Corpus, seed: int) -> Corpus:
    """Make as many full hands as each test set allows. Leftover sequences have no user."""
    rng = np.random.default_rng(seed)
    table = corpus.sequences
    users = np.full(len(corpus), "", dtype=object)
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
    return replace(corpus.assign(user=users), virtual_users=True)
