"""Sequences that stand in the data twice, which a model would know by heart on the other side."""

import hashlib

import numpy as np
import pandas as pd

from intentinf.data.labels import action_key
from intentinf.data.ragged import Ragged
from intentinf.data.sequences import Sequences

_FALSE_DISCOVERIES = 0.05  # the part of the copies found that may be chance matches
_HABIT = 0.25  # what more than this part of an intention's sequences do is how it is done


def originals(sequences: Sequences) -> np.ndarray:
    """For each sequence, the first that it is identical to beyond chance; for most, itself.

    Short sequences match all the time, and so do those that follow a recipe. So each match gets
    its chance under the habits of the other sequences, and Benjamini and Hochberg's rule decides.
    """
    own = np.arange(len(sequences))
    content, _ = pd.factorize(np.array([each.tobytes() for each in sequences.actions], object))
    _, first, count = np.unique(content, return_index=True, return_counts=True)
    labels = sequences.labels + 1
    peers = np.bincount(labels)[labels[first]]
    is_suspect = (count > 1) & (count <= np.maximum(_HABIT * peers, 2))
    if not is_suspect.any():
        return own
    likelihood = _likelihood(sequences.actions.take(first), labels[first], is_suspect)
    chance = np.where(is_suspect, -np.expm1(-peers * likelihood), 1)
    rising = np.sort(chance)
    found = rising[rising <= _FALSE_DISCOVERIES * np.arange(1, len(rising) + 1) / len(rising)]
    return np.where((chance <= found.max(initial=-1))[content], first[content], own)


def copies_of(sequences: Sequences, others: np.ndarray) -> np.ndarray:
    """Which sequences outside this mask have a copy under it."""
    original = originals(sequences)
    return ~others & np.isin(original, original[others])


def fingerprints(sequences: Sequences) -> np.ndarray:
    """A number for each sequence's id and actions, the same in any log. Models store these."""
    keys = (
        action_key(name, case_sensitive=sequences.case_sensitive) for name in sequences.action_names
    )
    actions = np.frombuffer(b"".join(_digest(key.encode()) for key in keys), "<i8")
    pairs = zip(sequences.table["sequence_id"], sequences.actions, strict=True)
    digests = (_digest(actions[codes].tobytes() + name.encode()) for name, codes in pairs)
    return np.frombuffer(b"".join(digests), "<i8").astype(np.int64)


def _digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=8).digest()


def _likelihood(distinct: Ragged, labels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Of each wanted sequence, under a bigram model of its intention's other sequences."""
    n_actions, steps = int(distinct.values.max()) + 1, distinct.steps_of(wanted)
    owners = distinct.owners[steps]

    def among_others(keys: np.ndarray) -> np.ndarray:
        codes = pd.factorize(keys)[0]
        own = pd.factorize(codes[steps] * len(distinct) + owners)[0]
        return np.bincount(codes)[codes[steps]] - np.bincount(own)[own]

    label = labels[distinct.owners].astype(np.int64)
    context = label * (n_actions + 1) + distinct.lagged(1, fill=n_actions)
    probability = np.full(len(steps), 1 / n_actions)
    for given in (label, context):
        together = among_others(given * n_actions + distinct.values)
        probability = (together + probability) / (among_others(given) + 1)
    return np.exp(np.bincount(owners, np.log(probability), len(distinct)))
