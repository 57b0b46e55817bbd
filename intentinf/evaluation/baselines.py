"""What a user would try instead: classifiers on the n-gram counts of each prefix."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.bayes.probability import PROBABILITY_FLOOR
from intentinf.data.corpus import Corpus
from intentinf.data.folds import deal_folds
from intentinf.data.prefixes import prefix_lengths
from intentinf.data.ragged import Ragged
from intentinf.data.vocabulary import Vocabulary
from intentinf.evaluation.prefix_counts import PrefixCounts

_FOLDS = 4
# These keep large corpora cheap.
_ENOUGH_HELD_OUT = 10_000  # prefixes, for the temperature
_MOST_PER_TREE = 200_000  # prefixes × intentions
_FOREST_OVER_TREE = 5
_DENSE_FROM = 0.02  # above this density, trees grow faster on a plain array


def baseline_probabilities(corpus: Corpus, seed: int) -> dict[str, Ragged]:
    """Each baseline's probabilities after every step of the sequences that are not for training."""
    training, test = corpus.take(corpus.is_training), corpus.take(~corpus.is_training)
    vocabulary = Vocabulary.of_training(training)
    counts = PrefixCounts(vocabulary.encode(training), len(vocabulary))
    seen = prefix_lengths(training.actions.lengths, TEN_FRACTIONS)
    features = counts.of_prefixes(vocabulary.encode(training), seen)
    labels = np.repeat(training.labels, len(TEN_FRACTIONS))
    folds = np.repeat(deal_folds(training, _FOLDS, seed), len(TEN_FRACTIONS))
    n_intentions = len(corpus.intentions)

    def fit(name: str, rows: np.ndarray) -> Callable[[sparse.csr_array], np.ndarray]:
        return _fit(name, features[rows], labels[rows], n_intentions, seed)

    probabilities = {}
    for name in ("logistic_regression", "random_forest"):
        held_out: list[np.ndarray] = []
        log_p = []
        for fold in np.unique(folds):
            if sum(map(len, held_out)) < _ENOUGH_HELD_OUT:
                held_out.append(np.flatnonzero(folds == fold))
                log_p.append(fit(name, folds != fold)(features[held_out[-1]]))
        rows = np.concatenate(held_out)
        temperature = _fit_temperature(np.concatenate(log_p), seen.ravel()[rows], labels[rows])
        predict = fit(name, np.arange(len(labels)))
        chunks = [predict(chunk) for chunk in counts.of_every_step(vocabulary.encode(test))]
        log_test = np.concatenate([np.empty((0, n_intentions)), *chunks])
        tempered = _temper(log_test, test.actions.positions + 1, temperature)
        probabilities[name] = test.actions.like(np.exp(tempered))
    return probabilities


def _fit(
    name: str, features: sparse.csr_array, labels: np.ndarray, n_intentions: int, seed: int
) -> Callable[[sparse.csr_array], np.ndarray]:
    """A function from features to the log probability of every intention."""
    classifier: Any
    if len(np.unique(labels)) == 1:
        classifier = DummyClassifier()
    elif name == "logistic_regression":
        classifier = LogisticRegression(max_iter=300)
    else:
        per_tree = min(len(labels), _MOST_PER_TREE // max(n_intentions, 10))
        classifier = RandomForestClassifier(100, max_samples=per_tree, n_jobs=-1, random_state=seed)
        rows = np.random.default_rng(seed).permutation(len(labels))[: _FOREST_OVER_TREE * per_tree]
        features, labels = features[rows], labels[rows]
        if features.nnz > _DENSE_FROM * np.prod(features.shape):
            features = features.toarray(order="F")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        classifier.fit(features, labels)
    classifier.n_jobs = None  # threads would add up the trees' votes in a changing order

    def log_probabilities(rows: sparse.csr_array) -> np.ndarray:
        probabilities = np.zeros((rows.shape[0], n_intentions))
        probabilities[:, classifier.classes_] = classifier.predict_proba(rows)
        return np.log(probabilities.clip(PROBABILITY_FLOOR))

    return log_probabilities


def _temper(log_p: np.ndarray, seen: np.ndarray, temperature: np.ndarray) -> np.ndarray:
    """Like our calibration's, the temperature is a power of the number of actions seen."""
    log_scale, exponent = temperature
    return log_softmax(log_p * (np.exp(log_scale) * seen**exponent)[:, None], axis=1)


def _fit_temperature(log_p: np.ndarray, seen: np.ndarray, labels: np.ndarray) -> np.ndarray:
    def loss(temperature: np.ndarray) -> float:
        return -_temper(log_p, seen, temperature)[np.arange(len(labels)), labels].mean()

    return minimize(loss, np.zeros(2), bounds=[(-3, 2), (-1, 1)]).x
