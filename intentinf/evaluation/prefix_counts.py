"""The baselines' features: `log1p` counts of the 1- and 2-grams of a prefix."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from intentinf.data.ragged import Ragged
from intentinf.data.vocabulary import UNSEEN

_PREFIXES_PER_BLOCK = 256
_CELLS_PER_CHUNK = 4_000_000
_MOST_GRAMS = 4000  # a forest's time and a regression's memory grow with their number

Block = tuple[np.ndarray, np.ndarray]  # prefixes × grams counts, and those grams' columns


class PrefixCounts:
    """Has a column for each of the commonest grams of the training sequences."""

    def __init__(self, training: Ragged, n_actions: int) -> None:
        self._n_actions = n_actions
        grams = self._grams_of(training)
        grams, uses = np.unique(grams[grams != UNSEEN], return_counts=True)
        self._grams = np.sort(grams[np.argsort(-uses, kind="stable")[:_MOST_GRAMS]])

    def of_prefixes(self, tokens: Ragged, seen: np.ndarray) -> sparse.csr_array:
        """A row for each cell of a sequences × prefixes array of rising lengths."""
        return self._matrix(list(map(_count, self._columns(tokens), seen)))

    def of_every_step(self, tokens: Ragged) -> Iterator[sparse.csr_array]:
        """A row for each step, in chunks."""
        blocks = (
            _count(columns, np.arange(start, min(start + _PREFIXES_PER_BLOCK, len(columns))) + 1)
            for columns in self._columns(tokens)
            for start in range(0, len(columns), _PREFIXES_PER_BLOCK)
        )
        chunk, cells = [], 0
        for block in blocks:
            chunk.append(block)
            cells += block[0].size
            if cells > _CELLS_PER_CHUNK:
                yield self._matrix(chunk)
                chunk, cells = [], 0
        if chunk:
            yield self._matrix(chunk)

    def _grams_of(self, tokens: Ragged) -> np.ndarray:
        """For each step, a number for its action and one for its pair with the token before."""
        action, previous = tokens.values, tokens.lagged(1, fill=self._n_actions)
        is_pair = (action != UNSEEN) & (previous != UNSEEN)
        pair = np.where(is_pair, (previous + 1) * self._n_actions + action, UNSEEN)
        return np.stack([action, pair], axis=1)

    def _columns(self, tokens: Ragged) -> Ragged:
        grams = self._grams_of(tokens)
        columns = np.searchsorted(self._grams, grams).clip(max=len(self._grams) - 1)
        return tokens.like(np.where(self._grams[columns] == grams, columns, UNSEEN))

    def _matrix(self, blocks: list[Block]) -> sparse.csr_array:
        counts = np.concatenate([block[block > 0] for block, _ in blocks])
        columns = np.concatenate([columns[block.nonzero()[1]] for block, columns in blocks])
        sizes = np.concatenate([[0], *(np.count_nonzero(block, axis=1) for block, _ in blocks)])
        return sparse.csr_array(
            (
                np.log1p(counts, dtype=np.float32),
                columns.astype(np.int32),
                sizes.cumsum(dtype=np.int32),
            ),
            shape=(len(sizes) - 1, len(self._grams)),
        )


def _count(columns: np.ndarray, seen: np.ndarray) -> Block:
    steps, kinds = np.nonzero(columns[: seen[-1]] != UNSEEN)
    present, places = np.unique(columns[steps, kinds], return_inverse=True)
    counts = np.zeros((len(seen), len(present)), dtype=np.int32)
    np.add.at(counts, (np.searchsorted(seen, steps, side="right"), places), 1)
    return counts.cumsum(axis=0, dtype=np.int32), present
