"""The Bayesian stage as one call."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol, cast

import pandas as pd

from intentinf.bayes.config import TEN_FRACTIONS, InferenceConfig, SamplerChoice, study_config
from intentinf.bayes.evidence import Evidence
from intentinf.bayes.own_evidence import as_evidence
from intentinf.bayes.posteriors import Posteriors
from intentinf.bayes.probability import Prior
from intentinf.bayes.processes import in_workers
from intentinf.bayes.sampling import Sampling, sampler_of


class Pools(Protocol):
    def pool(self, evidence: Evidence) -> Evidence: ...


def infer(
    evidence: Evidence | Iterable[Any],
    fractions: Sequence[float] = TEN_FRACTIONS,
    alpha: float = InferenceConfig.alpha,
    sampler: SamplerChoice = "stan",
    seed: int = 0,
    *,
    prior: Prior = InferenceConfig.prior,
    actions: Iterable[Any] | None = None,
    log: bool = False,
    intentions: Sequence[str] | None = None,
    sequences: pd.DataFrame | None = None,
    calibration: Pools | None = None,
) -> Posteriors:
    """The probability and the share of each intention, after each fraction of each sequence.

    Args:
        evidence: For each sequence, an L×N array (NumPy or torch) of the probability that each
            intention's network gave to the action taken; or L×N×M, with `actions`.
        fractions: How much of each sequence to look at. The results list them in rising order.
        alpha: The share's Dirichlet concentration.
        sampler: "stan", "filter", a `StanConfig` or `FilterConfig`, or your own `Sampler`.
        seed: The same seed gives the same result, on any number of cores.
        prior: The probability's prior weights, by name or by position. By default it is the
            one that a model or a calibration has learnt, or else uniform.
        actions: For each sequence, the indices of the L actions taken, or L×M probabilities.
        log: Whether the arrays hold log-probabilities.
        intentions: Names for the N columns; their positions by default.
        sequences: A row for each sequence, with any of `sequence_id`, `user`, `split` and
            `true_intention`, and columns of your own.
        calibration: From `intentinf.calibrate`; without it the probability is the plain product.
    """
    inference = InferenceConfig(cast(list[float], fractions), alpha, prior)
    evidence = as_evidence(evidence, actions, log, intentions, sequences)
    if calibration is not None:
        evidence = calibration.pool(evidence)
    sampling = Sampling(evidence, inference, sampler_of(sampler), seed)
    study = None
    if config := study_config(sampler):
        from intentinf.bayes.stan.study import Study

        study = Study(evidence, inference, config, seed)
    shards = range(len(sampling.members))
    calls = (sampling.shard(number).sample for number in shards)
    posteriors = sampling.merge(in_workers(calls, len(shards), sampling.workers_for(shards)))
    if study is None:
        return posteriors
    return replace(posteriors, pooled=study.merge(map(study.sample, inference.fractions)))
