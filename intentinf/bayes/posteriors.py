"""The answers for every sequence, fraction and intention."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from intentinf.atomic import atomic
from intentinf.bayes.config import FilterConfig, NoSamplerConfig
from intentinf.bayes.evidence import EVIDENCE_COLUMNS, Evidence
from intentinf.bayes.pooled import PooledShares
from intentinf.data.sequences import own_names
from intentinf.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


class FilterCheck(NamedTuple):
    """The filter against the sampler that it stood in for, where both gave a mean share."""

    posteriors: int
    largest_gap: float
    agrees: bool

    @classmethod
    def of(cls, gaps: np.ndarray, by_chance: np.ndarray) -> Self:
        agrees = np.linalg.norm(gaps) <= 2 * np.linalg.norm(np.nan_to_num(by_chance))
        return cls(len(gaps), float(np.abs(gaps).max()), bool(agrees))

    def __str__(self) -> str:
        verdict = "as chance allows" if self.agrees else "which is more than chance allows"
        return (
            f"Stan sampled {self.posteriors:,} distinct posteriors, and the filter the rest. On "
            f"Stan's, their mean shares differ by up to {self.largest_gap:.3f}, {verdict}."
        )


class Suspect(NamedTuple):
    """One of the posteriors whose chains agree least."""

    sequence: int
    fraction: int
    ranks: np.ndarray  # chains × bins, for its share with the worst R-hat


@dataclass(frozen=True, eq=False, repr=False)
class Posteriors:
    """For S sequences, F fractions and N intentions."""

    evidence: Evidence
    fractions: tuple[float, ...]
    prior: np.ndarray
    alpha: float
    sampler: str
    n_observed: np.ndarray  # S×F
    # S×F×N. The share is how much of the behaviour an intention explains.
    share_mean: np.ndarray
    share_q05: np.ndarray
    share_q95: np.ndarray
    # S×F×N, and NaN where no chains ran.
    rhat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    # S×F. The Monte Carlo error of the mean share, in posterior standard deviations.
    error: np.ndarray
    divergences: np.ndarray
    resampled: np.ndarray  # failed the sampler's checks at first
    flagged: np.ndarray  # still fails them
    # `share` by chain, draw, sequence and intention at the last fraction; worst sequence first.
    draws: "xr.Dataset | None" = None
    by_filter: np.ndarray | bool = False  # S×F: those past the sampler's `max_posteriors`
    filter_check: FilterCheck | None = None
    suspects: Sequence[Suspect] = ()  # the worst first
    pooled: PooledShares | None = None

    def __repr__(self) -> str:
        shape = "{} sequences, {} fractions, {} intentions".format(*self.share_mean.shape)
        return f"Posteriors({shape}, sampler={self.sampler!r})"

    @cached_property
    def probability(self) -> np.ndarray:
        """S×F×N: the chance that the whole sequence has that one intention."""
        return self.evidence.probability(self.prior).at_prefixes(self.n_observed)

    @property
    def has_shares(self) -> bool:
        return self.sampler != NoSamplerConfig.name

    @property
    def saved_draws(self) -> "xr.Dataset | None":
        return self.pooled.draws if self.pooled else self.draws

    def convergence(self) -> dict[str, Any]:
        """The worst of each diagnostic (None without chains), and counts over the posteriors."""

        def worst(values: np.ndarray, pick: np.ufunc) -> float | None:
            value = float(pick.reduce(values, axis=None))
            return value if np.isfinite(value) else None

        return {
            "sampler": self.sampler,
            "posteriors": int(self.flagged.size),
            "max_rhat": worst(self.rhat, np.fmax),
            "min_ess_bulk": worst(self.ess_bulk, np.fmin),
            "min_ess_tail": worst(self.ess_tail, np.fmin),
            "max_error": worst(self.error, np.fmax),
            "divergences": int(self.divergences.sum()),
            "resampled": int(self.resampled.sum()),
            "flagged": int(self.flagged.sum()),
            **({"filter_check": self.filter_check._asdict()} if self.filter_check else {}),
        }

    def to_frame(self) -> pd.DataFrame:
        """A row for each sequence, fraction and intention: the columns of posteriors.csv."""
        sequence, fraction, intention = np.indices(self.share_mean.shape).reshape(3, -1)
        about = self.evidence.table.iloc[sequence].reset_index(drop=True)
        by_filter = np.broadcast_to(self.by_filter, self.n_observed.shape).astype(np.int8)
        samplers = list(dict.fromkeys([self.sampler, FilterConfig.name]))
        answers = pd.DataFrame(
            {
                "fraction": np.array(self.fractions)[fraction],
                "n_observed": self.n_observed[sequence, fraction],
                "intention": pd.Index(self.evidence.intentions)[intention],
                "probability": self.probability.ravel(),
                "share_mean": self.share_mean.ravel(),
                "share_q05": self.share_q05.ravel(),
                "share_q95": self.share_q95.ravel(),
                "rhat": self.rhat.ravel(),
                "ess_bulk": self.ess_bulk.ravel(),
                "sampler": pd.Categorical.from_codes(by_filter[sequence, fraction], samplers),
            }
        )
        if (novelty := self.evidence.novelty) is not None:
            at_prefixes = self.evidence.steps.like(novelty).at_prefixes(self.n_observed)
            answers["novelty"] = at_prefixes[sequence, fraction]
        standard = list(EVIDENCE_COLUMNS)
        own = about.drop(columns=standard)
        own.columns = pd.Index(own_names(own.columns))
        return pd.concat([about[standard], answers, own], axis=1)

    def save_draws(self, path: Path) -> None:
        """Write a netCDF file that `arviz.from_netcdf` opens."""
        import xarray as xr

        if self.saved_draws is None:
            raise InputError("There are no draws; they need sampler=stan and keep_draws above 0.")
        tree = xr.DataTree.from_dict({"posterior": self.saved_draws})
        with atomic(Path(path)) as draft:
            tree.to_netcdf(draft, engine="h5netcdf")
