"""The Bayesian stage as one call."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import pandas as pd

from intentinf.bayes import stage
from intentinf.bayes.config import SAMPLERS, TEN_FRACTIONS, InferenceConfig, SamplerConfig
from intentinf.bayes.evidence import Evidence
from intentinf.bayes.own_evidence import evidence_from_arrays
from intentinf.bayes.posteriors import Posteriors
from intentinf.bayes.prior import Prior
from intentinf.errors import InputError


def infer(
    evidence: Evidence | Iterable[Any],
    fractions: Sequence[float] = TEN_FRACTIONS,
    alpha: float = InferenceConfig.alpha,
    sampler: str | SamplerConfig = "stan",
    seed: int = 0,
    *,
    prior: Prior = InferenceConfig.prior,
    actions: Iterable[Any] | None = None,
    log: bool = False,
    intentions: Sequence[str] | None = None,
    sequences: pd.DataFrame | None = None,
) -> Posteriors:
    """The probability and the share of each intention, after each fraction of each sequence.

    Args:
        evidence: For each sequence, an L×N array (NumPy or torch) of the probability that each
            intention's network gave to the action taken; or L×N×M, with `actions`.
        fractions: How much of each sequence to look at. The results list them in rising order.
        alpha: The share's Dirichlet concentration.
        sampler: "stan", "filter", or a `StanConfig` or `FilterConfig`.
        seed: The same seed gives the same result, on any number of cores.
        prior: The probability's prior weights, by name or by position. By default it is the
            one that a model's `Evidence` holds, and uniform for arrays.
        actions: For each sequence, the indices of the L actions taken.
        log: Whether the arrays hold log-probabilities.
        intentions: Names for the N columns; their positions by default.
        sequences: A row for each sequence, with any of `sequence_id`, `user`, `split` and
            `true_intention`, and columns of your own.
    """
    inference = InferenceConfig(cast(list[float], fractions), alpha, prior)
    if isinstance(sampler, str):
        if sampler not in SAMPLERS:
            raise InputError(f"There is no sampler {sampler!r}; choose {' or '.join(SAMPLERS)}.")
        sampler = SAMPLERS[sampler]()
    if not isinstance(evidence, Evidence):
        evidence = evidence_from_arrays(
            evidence, actions=actions, log=log, intentions=intentions, sequences=sequences
        )
    elif log or any(given is not None for given in (actions, intentions, sequences)):
        raise InputError("actions, log, intentions and sequences go with arrays, not an Evidence.")
    with TemporaryDirectory(prefix="intentinf-") as folder:
        stage.plan(evidence, inference, sampler, seed, Path(folder))
        stage.sample_pending(Path(folder))
        return stage.merge(Path(folder), evidence)
