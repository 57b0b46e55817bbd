"""What a sampler is, what it is given, and what it gives back."""

import hashlib
import math
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Self

import numpy as np

from intentinf.bayes.config import NoSamplerConfig
from intentinf.data.ragged import Ragged
from intentinf.errors import InputError

_SHARD_SIZE, _SECONDS_EACH = 100, 0.01  # for a sampler that knows no better


@dataclass(frozen=True, eq=False)
class PrefixSet:
    """Prefix j is the first `n_observed[j]` rows of `p[owners[j]]`. A row's largest entry is 1."""

    p: Ragged
    owners: np.ndarray
    n_observed: np.ndarray

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.p[self.owners[index]][: self.n_observed[index]]

    @property
    def n_intentions(self) -> int:
        return self.p.values.shape[1]

    def take(self, indices: np.ndarray) -> Self:
        """These prefixes, with no sequence that they do not need."""
        needed, owners = np.unique(self.owners[indices], return_inverse=True)
        return type(self)(self.p.take(needed), owners, self.n_observed[indices])

    def reach(self) -> np.ndarray:
        """For each sequence, the length of its longest prefix."""
        reach = np.zeros(len(self.p), dtype=np.int64)
        np.maximum.at(reach, self.owners, self.n_observed)
        return reach


@dataclass(eq=False)
class Estimates:
    """A row for each prefix; NaN where a sampler has nothing to say."""

    share_mean: np.ndarray
    share_q05: np.ndarray
    share_q95: np.ndarray
    rhat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    error: np.ndarray
    divergences: np.ndarray
    resampled: np.ndarray
    flagged: np.ndarray
    draws: np.ndarray | None = None  # by prefix, chain, draw and intention
    drawn: np.ndarray | None = None  # the prefixes in `draws`, once a shard has chosen among them
    ranks: np.ndarray | None = None  # by prefix, chain and bin, for the share with the worst R-hat

    @classmethod
    def blank(cls, count: int, n_intentions: int) -> Self:
        by_intention = ("share_mean", "share_q05", "share_q95", "rhat", "ess_bulk", "ess_tail")
        return cls(
            **{name: np.full((count, n_intentions), np.nan) for name in by_intention},
            error=np.zeros(count),
            divergences=np.zeros(count, dtype=np.int64),
            resampled=np.zeros(count, dtype=bool),
            flagged=np.zeros(count, dtype=bool),
        )

    def worst_first(self, prefixes: np.ndarray) -> np.ndarray:
        """The order of these prefixes: flagged ones, and then by R-hat."""
        rhat = np.nan_to_num(self.rhat[prefixes].max(axis=1), nan=np.inf)
        return np.lexsort((-rhat, ~self.flagged[prefixes]))


ESTIMATE_NAMES = tuple(field.name for field in fields(Estimates) if field.default is not None)


class Sampler:
    """Gives the share's posterior. Subclass it with `draw`, or with `sample` to work on a batch."""

    name = "own"
    uses_cores = True  # whether shards are worth running side by side
    keep_draws = 0  # the most sequences whose `Estimates.draws` are saved
    max_posteriors = math.inf  # the filter does the rest

    def draw(self, p: np.ndarray, alpha: float, rng: np.random.Generator) -> np.ndarray:
        """Draws × intentions shares, for this steps × intentions evidence."""
        raise NotImplementedError

    def sample(self, prefixes: PrefixSet, alpha: float, rng: np.random.Generator) -> Estimates:
        estimates = Estimates.blank(len(prefixes), prefixes.n_intentions)
        estimates.error[:] = np.nan
        for index in range(len(prefixes)):
            draws = np.asarray(self.draw(prefixes[index], alpha, rng))
            if draws.shape[1:] != (prefixes.n_intentions,) or not np.allclose(draws.sum(1), 1):
                raise InputError(
                    f"{type(self).__name__}.draw must give draws × intentions, with rows that add "
                    f"up to 1; it gave the shape {draws.shape}."
                )
            estimates.share_mean[index] = draws.mean(axis=0)
            estimates.share_q05[index], estimates.share_q95[index] = np.quantile(
                draws, (0.05, 0.95), axis=0
            )
        return estimates

    def divide(self, prefixes: PrefixSet) -> tuple[list[np.ndarray], np.ndarray]:
        """The prefixes of each shard, and about how many seconds each prefix takes."""
        members = np.arange(len(prefixes))
        shards = np.split(members, members[_SHARD_SIZE::_SHARD_SIZE])
        return shards, np.full(len(members), _SECONDS_EACH)


class NoSampler(Sampler):
    name = NoSamplerConfig.name

    def divide(self, prefixes: PrefixSet) -> tuple[list[np.ndarray], np.ndarray]:
        return [], np.zeros(len(prefixes))


def relative_evidence(log_p: np.ndarray) -> np.ndarray:
    """Probabilities with each row's largest at 1. Scaling a row changes no posterior."""
    p = np.subtract(log_p, log_p.max(axis=-1, keepdims=True), dtype=np.float64)
    return np.exp(p, out=p)


def distinct_prefixes(p: Ragged, n_observed: np.ndarray) -> tuple[PrefixSet, np.ndarray]:
    """Each different prefix once, by length of sequence, and where each of `n_observed` went."""
    order = np.argsort(p.lengths, kind="stable")
    digests = bytearray()
    for sequence in order:
        rows, digest = p[sequence], hashlib.blake2b(digest_size=16)
        for start, end in pairwise([0, *n_observed[sequence].tolist()]):
            digest.update(rows[start:end].tobytes())
            digests += digest.digest()
    _, first, same = np.unique(
        np.frombuffer(digests, "S16"), return_index=True, return_inverse=True
    )
    distinct = np.sort(first)
    index = np.empty_like(n_observed)
    index[order] = np.searchsorted(distinct, first)[same].reshape(n_observed.shape)
    owners, columns = order[distinct // index.shape[1]], distinct % index.shape[1]
    return PrefixSet(p, owners, n_observed[owners, columns]), index
