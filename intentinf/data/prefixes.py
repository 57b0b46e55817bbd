"""How many actions a fraction of a sequence is."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil

import numpy as np


def prefix_lengths(lengths: np.ndarray, fractions: Sequence[float]) -> np.ndarray:
    """`max(1, ceil(f·L))` for each length and fraction, exactly: 0.3 of 10 is 3."""
    exact = [Fraction(float(fraction)).limit_denominator(10**6) for fraction in fractions]
    distinct, inverse = np.unique(lengths, return_inverse=True)
    table = [[max(1, ceil(fraction * int(length))) for fraction in exact] for length in distinct]
    return np.array(table, dtype=np.int64).reshape(len(distinct), len(exact))[inverse]
