"""A whole study as one Stan fit at each fraction, so that a program can pool its sequences."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd

from intentinf.bayes.config import InferenceConfig, StanConfig
from intentinf.bayes.evidence import Evidence, column_named
from intentinf.bayes.pooled import GROUP_SHARE, PooledShares
from intentinf.bayes.sampler import relative_evidence
from intentinf.bayes.stan.nuts import careful, run_chains, stan_data
from intentinf.bayes.stan.toolchain import compiled, stan_source
from intentinf.data.labels import in_order
from intentinf.data.ragged import prefix_lengths
from intentinf.errors import InputError

logger = logging.getLogger(__name__)

MOST_SHARES, MOST_CELLS = 20_000, 2_000_000  # sequences × intentions, and steps × intentions
_LEAST_ADAPT_DELTA = 0.8  # Stan's own default
_AT_ONCE = 500  # numbers whose diagnostics are worked out together


class StudyFit(NamedTuple):
    parameters: pd.DataFrame
    divergences: int
    draws: dict[str, np.ndarray]  # by chain and draw first; at the last fraction only


def pooled_program(config: StanConfig) -> bytes:
    return stan_source(config.stan_file, "pooled.stan")


def check_size(lengths: np.ndarray, n_intentions: int) -> None:
    sizes = {"sequences": (len(lengths), MOST_SHARES), "steps": (lengths.sum(), MOST_CELLS)}
    for name, (size, most) in sizes.items():
        if size * n_intentions > most:
            raise InputError(
                f"sampler.pool_by takes at most {most:,} {name} × intentions, and this study has "
                f"{size:,} × {n_intentions}; pool a part of it, with dataset.keep."
            )


class Study:
    """The labelled sequences that have a value in the column `pool_by`."""

    def __init__(
        self, evidence: Evidence, inference: InferenceConfig, config: StanConfig, seed: int
    ) -> None:
        self.column = column_named(str(config.pool_by), evidence.table, {}, "sampler.pool_by")
        is_used = (evidence.labels >= 0) & (evidence.table[self.column] != "").to_numpy()
        if not is_used.any():
            raise InputError(f"sampler.pool_by needs labelled sequences that have a {self.column}.")
        self.evidence = evidence = evidence.take(is_used)
        check_size(evidence.steps.lengths, len(evidence.intentions))
        self.inference, self.seed, self.program = inference, seed, pooled_program(config)
        self.config = replace(config, adapt_delta=max(config.adapt_delta, _LEAST_ADAPT_DELTA))
        self.groups = in_order(evidence.table[self.column].unique())
        self.group = pd.Index(self.groups).get_indexer(evidence.table[self.column])
        pairs = np.column_stack([self.group, evidence.labels])
        self.cells, self.cell = np.unique(pairs, axis=0, return_inverse=True)

    def data(self, fraction: float) -> dict[str, object]:
        p = self.evidence.log_p.like(relative_evidence(self.evidence.log_p.values))
        seen = prefix_lengths(p.lengths, [fraction])[:, 0]
        indices = {"group": self.group, "intention": self.evidence.labels, "cell": self.cell}
        return {
            **stan_data([own[:n] for own, n in zip(p, seen, strict=True)], self.inference.alpha),
            **{name: (1 + values.ravel()).tolist() for name, values in indices.items()},
            "G": len(self.groups),
            "C": len(self.cells),
        }

    def sample(self, fraction: float) -> StudyFit:
        logger.info("Pooling by %s, after %g%% of each sequence.", self.column, 100 * fraction)
        executable, data = compiled(self.program), self.data(fraction)
        random = np.random.default_rng([self.seed, round(1e6 * fraction)])
        for attempt in range(self.config.retries + 1):
            draws, divergences = run_chains(
                *(executable, data, careful(self.config, attempt), int(random.integers(2**31))),
                thin=2**attempt,
                at_once=joblib.cpu_count(),
            )
            draws = {name: values.astype(np.float32) for name, values in draws.items()}
            parameters = pd.concat([self._summary(*each) for each in draws.items() if each[1].size])
            if not (divergences or parameters["flagged"].any()):
                break
        parameters.insert(0, "fraction", fraction)
        is_last = fraction == self.inference.fractions[-1]
        return StudyFit(parameters, divergences, draws if is_last else {})

    def merge(self, fits: Iterable[StudyFit]) -> PooledShares:
        import xarray as xr

        parameters, divergences, draws = zip(*fits, strict=True)
        intentions = self.evidence.intentions
        cells = pd.DataFrame(
            {
                "group": np.array(self.groups, dtype=object)[self.cells[:, 0]],
                "true_intention": np.array(intentions, dtype=object)[self.cells[:, 1]],
                "sequences": np.bincount(self.cell.ravel()),
            }
        )
        coordinates = {
            "sequence": self.evidence.table["sequence_id"].to_numpy(dtype=object),
            "intention": list(intentions),
            **{
                name: ("cell", cells[name].to_numpy(object)) for name in ("group", "true_intention")
            },
        }
        variables = {
            name: (("chain", "draw", *self._axes(name, values.shape[2:])), values)
            for name, values in draws[-1].items()
        }
        about = {"fraction": self.inference.fractions[-1], "pooled_by": self.column}
        dataset = xr.Dataset(variables, coordinates, about | {"note": "This uses the labels."})
        pooled = PooledShares(
            *(self.column, cells, intentions, pd.concat(parameters, ignore_index=True)),
            *(sum(divergences), dataset),
        )
        if pooled.divergences or pooled.parameters["flagged"].any():
            logger.warning("The pooled model still fails the sampler's checks; see the report.")
        return pooled

    def _axes(self, name: str, shape: tuple[int, ...]) -> list[str]:
        known = {"share": ("sequence", len(self.group)), GROUP_SHARE: ("cell", len(self.cells))}
        axis, size = known.get(name, ("", -1))
        if shape == (size, len(self.evidence.intentions)):
            return [axis, "intention"]
        return [f"{name}_dim_{number}" for number in range(len(shape))]

    def _summary(self, name: str, draws: np.ndarray) -> pd.DataFrame:
        from intentinf.bayes.stan.diagnostics import diagnose, passes

        numbers = np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0)
        parts = np.split(numbers, range(_AT_ONCE, len(numbers), _AT_ONCE))
        rhat, bulk, tail = np.concatenate([diagnose(part.astype(float)) for part in parts], axis=1)
        q05, q95 = np.quantile(numbers, (0.05, 0.95), axis=(1, 2))
        is_constant = np.ptp(numbers, axis=(1, 2)) == 0
        return pd.DataFrame(
            {
                "variable": name,
                "index": [",".join(str(1 + i) for i in at) for at in np.ndindex(draws.shape[2:])],
                **{"mean": numbers.mean(axis=(1, 2), dtype=float), "q05": q05, "q95": q95},
                **{"rhat": rhat, "ess_bulk": bulk, "ess_tail": tail},
                "flagged": ~(passes(rhat, bulk, tail, self.config) | is_constant),
            }
        )
