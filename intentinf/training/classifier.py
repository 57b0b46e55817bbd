"""The model as a scikit-learn classifier of whole sequences or of prefixes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from intentinf.bayes.config import InferenceConfig
from intentinf.bayes.probability import Prior, resolve_prior
from intentinf.data.formats.frames import cell_text
from intentinf.data.labels import caseless
from intentinf.errors import InputError
from intentinf.recognition.config import SOURCES
from intentinf.training.fitting import fit

# Names that a user's own columns will not have.
_SEQUENCE, _INTENTION, _USER = "(sequence)", "(intention)", "(user)"


class IntentionClassifier(ClassifierMixin, BaseEstimator):
    """A sample is a list of actions, or a DataFrame with a row for each.

    The parameters are those of `intentinf.fit`, and `reading` holds any of its other keywords,
    such as `action_column`. The fitted `model_` can track, and be saved.
    """

    def __init__(
        self,
        model: str | type = "lstm",
        *,
        model_options: Mapping[str, Any] | None = None,
        sources: Sequence[Any] = tuple(SOURCES),
        trainer: str | Mapping[str, Any] | None = None,
        calibration: Mapping[str, Any] | None = None,
        feature_columns: Sequence[str] = (),
        reading: Mapping[str, Any] | None = None,
        prior: Prior = InferenceConfig.prior,
        seed: int = 0,
        threads: int = 1,
    ) -> None:
        self.model, self.model_options, self.sources = model, model_options, sources
        self.trainer, self.calibration, self.prior = trainer, calibration, prior
        self.feature_columns, self.reading = feature_columns, reading
        self.seed, self.threads = seed, threads

    def fit(self, X: Iterable[Any], y: Iterable[Any], groups: Iterable[Any] | None = None) -> Self:
        """`groups` names each sequence's person, whom the calibration's folds then keep whole."""
        log, n_sequences = _log_of(X)
        self.classes_, labels = np.unique(column_or_1d(y), return_inverse=True)
        names = np.array([cell_text(each) for each in self.classes_.tolist()], dtype=object)
        if len(set(map(caseless, names)) - {""}) < len(names):
            raise InputError("Labels must be filled in, and differ in more than letter case.")
        columns = {_INTENTION: names[labels]}
        reading = {"intention_column": _INTENTION, "feature_columns": list(self.feature_columns)}
        if groups is not None:
            columns[_USER], reading["user_column"] = column_or_1d(groups), _USER
        for values in columns.values():
            if len(values) != n_sequences:
                raise InputError(f"There are {n_sequences} sequences, but {len(values)} labels.")
        log = log.assign(**{name: values[log[_SEQUENCE]] for name, values in columns.items()})
        options = self.get_params(deep=False)
        for own in ("feature_columns", "reading", "prior"):
            del options[own]
        self.model_ = fit(log, **options, **self._reading(reading))
        known = pd.Index(list(map(caseless, self.model_.intentions)))
        self.columns_ = known.get_indexer(pd.Index(list(map(caseless, names))))
        if (self.columns_ < 0).any():
            raise InputError(f"No sequence of {names[self.columns_.argmin()]!r} has an action.")
        return self

    def predict_proba(self, X: Iterable[Any]) -> np.ndarray:
        """After each sequence's last action, in the order of `classes_`."""
        check_is_fitted(self)
        model, (log, n_sequences) = self.model_, _log_of(X)
        prior: Any = self.prior
        if isinstance(prior, Mapping | pd.Series):
            prior = {cell_text(label): weight for label, weight in prior.items()}
        if not isinstance(prior, str | Mapping | None):
            prior = np.asarray(prior)[np.argsort(self.columns_)].tolist()
        weights = resolve_prior(prior, model.intentions, model.calibration.prior)
        probability = np.tile(weights, (n_sequences, 1))
        if len(log):
            unlabelled = {"intention_column": "", "user_column": ""}
            sequences = model.read(log, self._reading({}) | unlabelled)
            steps = model.evidence(sequences).probability(weights)
            rows = sequences.table["sequence_id"].astype(int)
            probability[rows] = steps.values[steps.offsets[1:] - 1]
        return probability[:, self.columns_]

    def predict(self, X: Iterable[Any]) -> np.ndarray:
        leaders = self.predict_proba(X).argmax(axis=1)
        return self.classes_[leaders]

    def _reading(self, own: Mapping[str, Any]) -> dict[str, Any]:
        return {**own, **(self.reading or {}), "sequence_column": _SEQUENCE, "split_column": ""}


def _log_of(samples: Iterable[Any]) -> tuple[pd.DataFrame, int]:
    """With each row's sample as its sequence, and how many samples there are."""
    is_table = isinstance(samples, pd.DataFrame)
    samples = list(samples)
    if is_table or any(isinstance(each, str) or not isinstance(each, Iterable) for each in samples):
        raise InputError("Give a list of sequences, each a list of actions or a DataFrame.")
    owners = np.repeat(np.arange(len(samples)), list(map(len, samples)))
    if any(isinstance(each, pd.DataFrame) for each in samples):
        log = pd.concat(samples)
    else:
        log = pd.DataFrame(
            {"action": [action for each in samples for action in each]}, dtype=object
        )
    return log.assign(**{_SEQUENCE: owners}), len(samples)
