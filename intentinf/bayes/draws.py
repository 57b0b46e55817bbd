"""The draws worth keeping: those of the sequences with the worst diagnostics."""

from typing import TYPE_CHECKING

import numpy as np

from intentinf.bayes.config import StanConfig
from intentinf.bayes.evidence import Evidence
from intentinf.bayes.shards import Plan, read_arrays

if TYPE_CHECKING:
    import xarray as xr


def worst_draws(
    planned: Plan, evidence: Evidence, last: np.ndarray, estimates: dict[str, np.ndarray]
) -> "xr.Dataset | None":
    """`last` says which distinct prefix each sequence ends on. The others' draws are never read."""
    sampler = planned.sampler
    if not isinstance(sampler, StanConfig) or not sampler.keep_draws:
        return None
    import xarray as xr

    rhat, flagged = estimates["rhat"][:, -1].max(axis=1), estimates["flagged"][:, -1]
    chosen = np.lexsort((-np.nan_to_num(rhat, nan=np.inf), ~flagged))[: sampler.keep_draws]
    shape = (sampler.chains, sampler.draws, len(chosen), len(evidence.intentions))
    share = np.empty(shape, np.float32)
    for number in range(planned.n_shards):
        drawn = read_arrays(planned.result(number), ["drawn"])["drawn"]
        places, rows = np.nonzero(last[chosen, None] == drawn)
        if len(rows):
            draws = read_arrays(planned.result(number), ["draws"])["draws"]
            share[:, :, places] = np.moveaxis(draws[rows], 0, 2)
    coordinates = {
        "chain": np.arange(sampler.chains),
        "draw": np.arange(sampler.draws),
        "sequence": evidence.sequences["sequence_id"].to_numpy(dtype=object)[chosen],
        "intention": list(evidence.intentions),
    }
    attributes = {"fraction": planned.identity["fractions"][-1]}
    return xr.Dataset({"share": (tuple(coordinates), share)}, coordinates, attributes)
