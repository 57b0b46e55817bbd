"""What a user would try instead: classifiers on each prefix's n-gram counts, times and features."""

import warnings
from collections.abc import Callable, Iterator
from itertools import tee
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.bayes.probability import PROBABILITY_FLOOR
from intentinf.data.folds import deal_folds
from intentinf.data.ragged import Ragged, prefix_lengths
from intentinf.data.sequences import UNSEEN, Sequences, Vocabulary
from intentinf.networks.ngram import NGram
from intentinf.recognition.cues import Cues
from intentinf.recognition.sources.summary import Summary

BASELINES = ("logistic_regression", "random_forest", "boosted_trees")
_FOLDS = 4
# These keep large data sets cheap.
_ENOUGH_HELD_OUT = 20_000  # prefixes × intentions, for the temperature
_MOST_BOOSTED, _BOOSTED_COLUMNS = 400_000, 500  # prefixes × intentions, and the most telling
_SCOUTED = 8000  # prefixes, from which a small forest chooses those columns
_MOST_PER_TREE = 200_000  # prefixes × intentions
_FOREST_OVER_TREE = 5
_DENSE_FROM = 0.02  # above this density, trees grow faster on a plain array
_PREFIXES_PER_BLOCK = 256
_CELLS_PER_CHUNK = 4_000_000
_MOST_GRAMS = 4000  # a forest's time and a regression's memory grow with their number

Block = tuple[np.ndarray, np.ndarray]  # prefixes × grams counts, and those grams' columns
Predict: TypeAlias = Callable[[sparse.csr_array], np.ndarray]  # the log probabilities of prefixes


def baseline_probabilities(sequences: Sequences, seed: int) -> dict[str, Ragged]:
    """Each baseline's probabilities after every step of the sequences that are not for training."""
    training, test = sequences.take(sequences.is_training), sequences.take(~sequences.is_training)
    vocabulary = Vocabulary.of_training(training)
    cues, n_intentions = Cues.of_training(training), len(sequences.intentions)
    training, test = (cues.encode(vocabulary.encode(part)) for part in (training, test))
    columns = _Columns(training, cues)
    seen = prefix_lengths(training.actions.lengths, TEN_FRACTIONS)
    features, labels = columns.of_prefixes(training, seen), training.labels.repeat(seen.shape[1])
    folds = deal_folds(training, _FOLDS, seed).repeat(seen.shape[1])

    def fit(name: str, rows: np.ndarray) -> Predict:
        return _fit(name, features[rows], labels[rows], n_intentions, seed)

    def temperature(name: str) -> np.ndarray:
        held_out: list[np.ndarray] = []
        log_p = []
        for fold in np.unique(folds):
            if sum(map(len, held_out)) * n_intentions < _ENOUGH_HELD_OUT:
                held_out.append(np.flatnonzero(folds == fold))
                log_p.append(fit(name, folds != fold)(features[held_out[-1]]))
        rows = np.concatenate(held_out)
        return _fit_temperature(np.concatenate(log_p), seen.ravel()[rows], labels[rows])

    fitted = [fit(name, np.arange(len(labels))) for name in BASELINES]
    chunks = ([predict(chunk) for predict in fitted] for chunk in columns.of_every_step(test))
    log_p = np.concatenate([np.empty((len(fitted), 0, n_intentions)), *chunks], axis=1)
    return {
        name: test.actions.like(np.exp(_temper(own, test.actions.positions + 1, temperature(name))))
        for name, own in zip(BASELINES, log_p, strict=True)
    }


def _fit(
    name: str, features: sparse.csr_array, labels: np.ndarray, n_intentions: int, seed: int
) -> Predict:
    classifier: Any
    shuffled, prepare = np.random.default_rng(seed).permutation(len(labels)), lambda rows: rows
    if len(np.unique(labels)) == 1:
        classifier = DummyClassifier()
    elif name == "logistic_regression":
        classifier = LogisticRegression(max_iter=300)
    elif name == "random_forest":
        per_tree = min(len(labels), _MOST_PER_TREE // max(n_intentions, 10))
        classifier = RandomForestClassifier(100, max_samples=per_tree, n_jobs=-1, random_state=seed)
        rows = shuffled[: _FOREST_OVER_TREE * per_tree]
        features, labels = features[rows], labels[rows]
        if features.nnz > _DENSE_FROM * np.prod(features.shape):
            features = features.toarray(order="F")
    else:
        classifier = HistGradientBoostingClassifier(
            learning_rate=0.15,
            max_iter=50,
            max_leaf_nodes=8,
            max_features=0.3,
            l2_regularization=5,
            max_bins=63,
            early_stopping=False,
            random_state=seed,
        )
        rows = shuffled[: _MOST_BOOSTED // max(n_intentions, 10)]
        features, labels = features[rows], labels[rows]
        prepare = _most_telling(features, labels)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        classifier.fit(prepare(features), labels)
    classifier.n_jobs = None  # threads would add up the trees' votes in a changing order

    def log_probabilities(rows: sparse.csr_array) -> np.ndarray:
        probabilities = np.zeros((rows.shape[0], n_intentions))
        probabilities[:, classifier.classes_] = classifier.predict_proba(prepare(rows))
        return np.log(probabilities.clip(PROBABILITY_FLOOR))

    return log_probabilities


def _most_telling(features: sparse.csr_array, labels: np.ndarray) -> Callable[[Any], np.ndarray]:
    """These boosted trees take only plain arrays, and spend as long on any column."""
    scouts = RandomForestClassifier(20, max_depth=30, min_samples_leaf=3, random_state=0)
    telling = scouts.fit(features[:_SCOUTED], labels[:_SCOUTED]).feature_importances_
    columns = np.argsort(-telling, kind="stable")[:_BOOSTED_COLUMNS]
    return lambda rows: rows[:, columns].toarray()


def _temper(log_p: np.ndarray, seen: np.ndarray, temperature: np.ndarray) -> np.ndarray:
    """Like our calibration's, the temperature is a power of the number of actions seen."""
    log_scale, exponent = temperature
    return log_softmax(log_p * (np.exp(log_scale) * seen**exponent)[:, None], axis=1)


def _fit_temperature(log_p: np.ndarray, seen: np.ndarray, labels: np.ndarray) -> np.ndarray:
    def loss(temperature: np.ndarray) -> float:
        return -_temper(log_p, seen, temperature)[np.arange(len(labels)), labels].mean()

    return minimize(loss, np.zeros(2), bounds=[(-3, 2), (-1, 1)]).x


class _Columns:
    """The n-gram counts, and our own trees' summaries of all else that a log holds."""

    def __init__(self, training: Sequences, cues: Cues) -> None:
        n_actions = len(training.action_names)
        self._counts = PrefixCounts(training.actions, n_actions)
        self._summary = Summary(n_actions, cues).fit(training)
        self._others = self._summary.beyond_labels(uncertain=training.candidates is not None)

    def of_prefixes(self, sequences: Sequences, seen: np.ndarray) -> sparse.csr_array:
        counts = self._counts.of_prefixes(sequences.actions, seen)
        if not len(self._others):
            return counts
        steps = (sequences.actions.offsets[:-1, None] + seen - 1).ravel()
        return _beside(counts, self._summary.at(sequences, steps, self._others))

    def of_every_step(self, sequences: Sequences) -> Iterator[sparse.csr_array]:
        counts = self._counts.of_every_step(sequences.actions)
        if not len(self._others):
            return counts
        counts, ahead = tee(counts)
        rows = self._summary.of_steps(sequences, (chunk.shape[0] for chunk in ahead))
        return map(_beside, counts, (chunk.numpy()[:, self._others] for chunk in rows))


def _beside(counts: sparse.csr_array, others: np.ndarray) -> sparse.csr_array:
    return sparse.hstack([counts, sparse.csr_array(others)], format="csr")


class PrefixCounts:
    """Has a column for each of the commonest grams of the training sequences."""

    def __init__(self, training: Ragged, n_actions: int) -> None:
        self._numbering = NGram(n_actions, order=2, smoothing=0)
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
            cells += len(block[0]) * max(block[0].shape[1], _BOOSTED_COLUMNS)
            if cells > _CELLS_PER_CHUNK:
                yield self._matrix(chunk)
                chunk, cells = [], 0
        if chunk:
            yield self._matrix(chunk)

    def _grams_of(self, tokens: Ragged) -> np.ndarray:
        """For each step, a number for its action and one for its pair with the token before."""
        is_unseen = np.stack([tokens.values, tokens.lagged(1, fill=0)], axis=1) == UNSEEN
        return np.where(is_unseen.cumsum(axis=1), UNSEEN, self._numbering.grams_of(tokens).numpy())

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
