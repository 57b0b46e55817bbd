"""Sequences of different lengths in one array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Ragged:
    """Sequence s is `values[offsets[s]:offsets[s + 1]]`; a step may be a number or a row."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: ArrayLike) -> Self:
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @classmethod
    def from_sequences(cls, sequences: Sequence[ArrayLike]) -> Self:
        arrays = [np.asarray(sequence) for sequence in sequences]
        return cls.from_lengths(np.concatenate(arrays), [len(array) for array in arrays])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        lengths = np.concatenate([part.lengths for part in parts])
        return cls.from_lengths(np.concatenate([part.values for part in parts]), lengths)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.values[start:end] for start, end in pairwise(self.offsets))

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def owners(self) -> np.ndarray:
        """For each step, the index of its sequence."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def positions(self) -> np.ndarray:
        """For each step, its place in its sequence, from 0."""
        return np.arange(self.offsets[-1]) - self.offsets[self.owners]

    def like(self, values: np.ndarray) -> Self:
        """Other values for the same steps."""
        return type(self)(values, self.offsets)

    def steps_of(self, indices: np.ndarray) -> np.ndarray:
        """The rows of `values` that these sequences fill, in the order given."""
        lengths = self.lengths[indices]
        shifts = self.offsets[:-1][indices] - (np.cumsum(lengths) - lengths)
        return np.arange(lengths.sum()) + np.repeat(shifts, lengths)

    def take(self, indices: np.ndarray) -> Self:
        """The sequences at these indices, or under this mask."""
        return self.from_lengths(self.values[self.steps_of(indices)], self.lengths[indices])

    def runs(self, width: int, cells: int) -> list[np.ndarray]:
        """The sequences' indices, in runs of about so many cells, with `width` to a step."""
        ends = np.flatnonzero(np.diff(self.offsets[:-1] * width // cells)) + 1
        return np.split(np.arange(len(self)), ends)

    def where(self, kept: np.ndarray) -> Self:
        """The same sequences with only the steps under this mask."""
        lengths = np.bincount(self.owners[kept], minlength=len(self))
        return self.from_lengths(self.values[kept], lengths)

    def lagged(self, lag: int, fill: int) -> np.ndarray:
        """For each step, the value `lag` steps earlier in its sequence, or else `fill`."""
        earlier = np.roll(self.values, lag, axis=0)
        earlier[self.positions < lag] = fill
        return earlier

    def repeats(self) -> np.ndarray:
        """For each step, how often its value came earlier in its sequence."""
        order = np.lexsort([self.values, self.owners])
        begins = (np.diff(self.values[order], prepend=-2) != 0) | (self.positions == 0)
        steps = np.arange(len(order))
        counts = np.empty_like(steps)
        counts[order] = steps - np.maximum.accumulate(steps * begins)
        return counts

    def at_prefixes(self, n_observed: np.ndarray) -> np.ndarray:
        """The last step of each prefix, for a sequences × prefixes array of their lengths."""
        return self.values[self.offsets[:-1, None] + n_observed - 1]

    def cumsum(self) -> Self:
        """Running sums that start anew in each sequence, so that -inf stays in its own."""
        sums = np.empty_like(self.values)
        for length in np.unique(self.lengths):
            steps = self.offsets[:-1][self.lengths == length, None] + np.arange(length)
            sums[steps] = self.values[steps].cumsum(axis=1)
        return self.like(sums)


def prefix_lengths(lengths: np.ndarray, fractions: Sequence[float]) -> np.ndarray:
    """`max(1, ceil(f·L))` for each length and fraction, exactly: 0.3 of 10 is 3."""
    exact = [Fraction(float(fraction)).limit_denominator(10**6) for fraction in fractions]
    distinct, inverse = np.unique(lengths, return_inverse=True)
    table = [[max(1, ceil(fraction * int(length))) for fraction in exact] for length in distinct]
    return np.array(table, dtype=np.int64).reshape(len(distinct), len(exact))[inverse]
