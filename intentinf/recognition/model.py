"""A trained model, as users hold it."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intentinf.bayes.config import InferenceConfig, check_alpha
from intentinf.bayes.evidence import Evidence
from intentinf.bayes.prior import Prior, resolve_prior
from intentinf.data.copies import fingerprints
from intentinf.data.corpus import TRAIN, Corpus
from intentinf.data.labels import caseless
from intentinf.data.limits import check_logits
from intentinf.data.sources import Events, read_events
from intentinf.recognition.config import TrackerConfig
from intentinf.recognition.decisions import Threshold, find_threshold
from intentinf.recognition.mismatch import mismatches
from intentinf.recognition.parts import Parts
from intentinf.recognition.reading import NETWORK, Reading
from intentinf.recognition.storage import read_parts, write_parts
from intentinf.recognition.tracker import Tracker

_CELLS_PER_CHUNK = 1_000_000  # steps × intentions

log = logging.getLogger(__name__)


class Model:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.intentions = parts.intentions
        self.actions = parts.vocabulary.names
        self.prior = dict(zip(parts.intentions, parts.prior.tolist(), strict=True))
        self.schema = parts.schema
        self.case_sensitive = parts.vocabulary.case_sensitive
        # A server asks for the same threshold in every session.
        self._threshold = lru_cache(64)(self._find_threshold)

    def __reduce__(self) -> tuple[type, tuple[Parts]]:
        # For copies and worker processes, which the cache above cannot follow.
        return Model, (self.parts,)

    def __repr__(self) -> str:
        return f"Model(intentions={self.intentions}, {len(self.actions)} actions)"

    @property
    def validation_score(self) -> float | None:
        """The log loss of `probability` on held-out training sequences, if any were held out."""
        return self.parts.held_out.log_loss(self.parts.prior) if self.parts.held_out else None

    def save(self, path: str | PathLike[str]) -> None:
        write_parts(self.parts, Path(path).expanduser())

    def predict(
        self,
        events: Events,
        *,
        prior: Prior = InferenceConfig.prior,
        fractions: Sequence[float] = (1.0,),
        alpha: float = InferenceConfig.alpha,
        sampler: str = "filter",
        seed: int = 0,
        **reading: Any,
    ) -> pd.DataFrame:
        """The rows of `posteriors.csv` for a log; `reading` takes the keys of `dataset=events`."""
        from intentinf.bayes.inference import infer

        reading = {"case_sensitive": self.case_sensitive, **reading}
        corpus = read_events(events, reading, for_training=False, saved=self.schema)
        for note in mismatches(self.parts, corpus):
            log.warning("%s", note)
        return infer(self.evidence(corpus), fractions, alpha, sampler, seed, prior=prior).to_frame()

    def track(
        self,
        prior: Prior = InferenceConfig.prior,
        *,
        error_rate: float = TrackerConfig.error_rate,
        switch_rate: float = TrackerConfig.switch_rate,
        share_window: int = TrackerConfig.share_window,
        alpha: float = InferenceConfig.alpha,
    ) -> Tracker:
        """A tracker for one person. `TrackerConfig` explains the options."""
        config = TrackerConfig(error_rate, switch_rate, share_window)
        check_alpha(alpha)
        weights = resolve_prior(prior, self.intentions, self.parts.prior)
        return Tracker(self.parts, weights, alpha, self.threshold(weights, error_rate), config)

    def threshold(self, prior: np.ndarray, error_rate: float) -> Threshold:
        return self._threshold(tuple(prior), error_rate)

    def evidence(self, corpus: Corpus) -> Evidence:
        """The networks' evidence and the calibrated likelihoods, for every sequence."""
        parts, tokens = self.parts, self.parts.vocabulary.encode(corpus)
        check_logits(tokens.lengths.max(initial=0), len(self.actions))
        log_p, calibrated = np.empty((2, len(tokens.values), len(self.intentions)))
        chunks = tokens.offsets[:-1] * len(self.intentions) // _CELLS_PER_CHUNK
        for chunk in np.unique(chunks):
            steps = tokens.steps_of(chunks == chunk)
            reading = Reading.of(tokens.take(chunks == chunk), parts.ensemble, parts.counts)
            log_p[steps] = reading.evidence[:, NETWORK]
            calibrated[steps] = parts.calibration.log_likelihood(reading).values

        spellings = {caseless(name): name for name in self.intentions}
        sequences = corpus.sequences.rename(columns={"intention": "true_intention"})
        truth = sequences["true_intention"].map(lambda name: spellings.get(caseless(name), name))
        trained_on = np.isin(fingerprints(corpus), parts.trained_on)
        split = sequences["split"].mask(trained_on & ~corpus.is_training, TRAIN)
        return Evidence(
            log_p=tokens.like(log_p),
            intentions=self.intentions,
            sequences=sequences.assign(true_intention=truth, split=split),
            calibrated=tokens.like(calibrated),
            actions=corpus.actions,
            action_names=corpus.action_names,
            simulated=corpus.simulated or parts.simulated,
            virtual_users=corpus.virtual_users,
            prior=parts.prior,
            trained_on=trained_on,
        )

    def _find_threshold(self, prior: tuple[float, ...], error_rate: float) -> Threshold:
        return find_threshold(self.parts.held_out, np.array(prior), error_rate)


def load(path: str | PathLike[str], network_class: type | None = None) -> Model:
    """Open a saved model. One trained with your own network needs that class."""
    return Model(read_parts(Path(path).expanduser(), network_class))
