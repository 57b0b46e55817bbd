"""Boosted trees that classify the steps so far. A change in their log odds is evidence."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from intentinf.bayes.config import TEN_FRACTIONS
from intentinf.data.ragged import prefix_lengths
from intentinf.data.sequences import Sequences
from intentinf.errors import InputError
from intentinf.recognition.cues import Cues
from intentinf.recognition.sources.interface import Observation, Source, latest_levels
from intentinf.recognition.sources.summary import Running, Summary

_MOST_SEQUENCES, _FEWEST_SEQUENCES = 4000, 500
_MOST_CELLS = 100_000  # sequences × intentions
_ROWS_PER_TREE = 1500
_COLUMNS_PER_SPLIT = (0.1, 0.3)  # of a tree on the actions, and of one on a cue
_BORROWED = 48  # columns of the actions, and of earlier cues, that a cue's trees read too
_WITHHELD = 0.1  # of those cues, so that the trees learn to do without them


class _Tree(NamedTuple):
    """A leaf is reached where the answers to all questions on its path agree with that path."""

    columns: np.ndarray  # by question
    thresholds: np.ndarray
    paths: np.ndarray  # questions × leaves: 1 for above, −1 for not, and 0 off the path
    values: np.ndarray  # leaves × intentions


class Trees(Source):
    """One forest reads the actions alone, and one for each cue mends what the others leave.

    So a missing cue leaves the rest whole, and each cue's part in an answer is known. A tree
    serves all intentions, which keeps the forests small; they are stored as arrays.
    """

    classifies = True
    columns: Tensor  # forests × trees × the shape of that field of `_Tree`
    thresholds: Tensor
    paths: Tensor
    values: Tensor

    def __init__(
        self,
        n_actions: int,
        n_intentions: int,
        cues: Cues,
        rounds: int,
        leaves: int,
        learning_rate: float,
        l2: float,
    ) -> None:
        super().__init__()
        if not (rounds >= 1 and leaves >= 2 and learning_rate > 0 and l2 > 0):
            raise InputError("The trees need two or more leaves, and their other options above 0.")
        self.n_intentions, self.summary = n_intentions, Summary(n_actions, cues)
        self.rounds, self.leaves, self.learning_rate, self.l2 = rounds, leaves, learning_rate, l2
        self.names = ("trees", *(f"trees:{name}" for name in cues.names))
        self._always = torch.eye(1, len(self.names))
        self._forest_of_scale = torch.eye(len(self.names))[1 + cues.cue_of_scale]
        for name in _Tree._fields:
            self.register_buffer(name, torch.zeros(0))

    def fit(self, sequences: Sequences) -> None:
        random = np.random.default_rng(0)
        most = np.clip(_MOST_CELLS // self.n_intentions, _FEWEST_SEQUENCES, _MOST_SEQUENCES)
        sequences = sequences.take(np.sort(random.permutation(len(sequences))[:most]))
        tokens = sequences.actions
        prefixes = tokens.offsets[:-1, None] + prefix_lengths(tokens.lengths, TEN_FRACTIONS) - 1
        steps, weights = np.unique(prefixes, return_counts=True)
        rows = self.summary.fit(sequences).at(sequences, steps)
        speaks = self._speaks(torch.tensor(latest_levels(sequences)[steps])).numpy()
        truth = np.eye(self.n_intentions)[sequences.labels[tokens.owners[steps]]]

        columns, tables = zip(*self._tables(rows, random), strict=True)
        by_actions = np.zeros_like(truth) + np.log(weights @ truth + 0.5)
        by_cues, forests = np.zeros_like(truth), [list[_Tree]() for _ in columns]
        for _ in range(min(self.rounds, len(sequences))):
            for number, (forest, table) in enumerate(zip(forests, tables, strict=True)):
                probability = softmax(by_actions + by_cues if number else by_actions, axis=1)
                share = _COLUMNS_PER_SPLIT[number > 0]
                own = weights * speaks[:, number]
                tree, change = self._grow(table, truth, probability, own, share, random)
                forest.append(tree._replace(columns=columns[number][tree.columns]))
                (by_cues if number else by_actions)[:] += change * speaks[:, number, None]
        for place, name in enumerate(_Tree._fields):
            setattr(self, name, torch.tensor(np.array([[t[place] for t in f] for f in forests])))

    def start(self) -> tuple[Running, Tensor]:
        return self.summary.start(), torch.zeros(1, len(self.names), self.n_intentions)

    def step(
        self, state: tuple[Running, Tensor], observation: Observation
    ) -> tuple[Tensor, tuple[Running, Tensor]]:
        rows, running = self.summary.step(state[0], observation)
        log_odds = self._log_odds(rows)
        if len(self.names) > 1:
            log_odds = log_odds * self._speaks(running[2])[:, :, None]
        return log_odds.double() - state[1], (running, log_odds)

    def read(self, sequences: Sequences) -> np.ndarray:
        log_odds = torch.cat(list(map(self._log_odds, self.summary.of_steps(sequences))))
        log_odds *= self._speaks(torch.tensor(latest_levels(sequences)))[:, :, None]
        totals = sequences.actions.like(log_odds.double().numpy())
        return totals.values - totals.lagged(1, fill=0)

    def _tables(
        self, rows: np.ndarray, random: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each forest, the columns that it reads and their values to learn from."""
        cue_of_column, is_overall = self.summary.cue_of_column, self.summary.is_overall

        def liveliest(among: np.ndarray) -> np.ndarray:
            columns = np.flatnonzero(among)
            return columns[np.argsort(-rows[:, columns].std(0), kind="stable")[:_BORROWED]]

        of_actions, n_cues = np.flatnonzero(cue_of_column < 0), len(self.names) - 1
        yield of_actions, np.ascontiguousarray(rows[:, of_actions])
        is_given = random.random((len(rows), n_cues)) > _WITHHELD
        for cue in range(n_cues):
            earlier = liveliest((cue_of_column >= 0) & (cue_of_column < cue) & is_overall)
            own = np.flatnonzero(cue_of_column == cue)
            columns = np.concatenate([earlier, own, liveliest(cue_of_column < 0)])
            table = np.ascontiguousarray(rows[:, columns])
            table[:, : len(earlier)] *= is_given[:, cue_of_column[earlier]]
            yield columns, table

    def _speaks(self, latest: Tensor) -> Tensor:
        """Steps × forests: a cue's is silent until that cue has been given."""
        return torch.addmm(self._always, latest.float(), self._forest_of_scale) > 0

    def _log_odds(self, rows: Tensor) -> Tensor:
        """Steps × forests × intentions."""
        answers = (rows.T[self.columns] > self.thresholds[..., None]) * 2.0 - 1
        is_reached = self.paths.mT @ answers == self._depths
        return (self.values.flatten(1, 2).mT @ is_reached.flatten(1, 2).float()).permute(2, 0, 1)

    @cached_property
    def _depths(self) -> Tensor:
        return self.paths.abs().sum(-2)[..., None]

    def _grow(
        self,
        table: np.ndarray,
        truth: np.ndarray,
        probability: np.ndarray,
        weights: np.ndarray,
        columns_per_split: float,
        random: np.random.Generator,
    ) -> tuple[_Tree, np.ndarray]:
        """A tree with random cuts that fits the residuals, and what it adds to each row."""
        from sklearn.tree import ExtraTreeRegressor

        residuals = truth - probability
        curvature = probability * (1 - probability) * weights[:, None]
        usable = random.permutation(np.flatnonzero(weights) if weights.any() else 1)
        rows = usable[: min(_ROWS_PER_TREE, 1 + int(0.7 * len(usable)))]
        grown = ExtraTreeRegressor(
            max_leaf_nodes=self.leaves,
            max_features=columns_per_split,
            min_samples_leaf=3,
            random_state=random.integers(2**31),
        ).fit(
            table[rows],
            residuals[rows] / np.sqrt(curvature.mean(0) + 1e-3),
            weights[rows].clip(min=1),
            check_input=False,
        )
        leaves, *questions = _paths(grown.tree_, self.leaves)
        in_leaf = (grown.apply(table, check_input=False)[:, None] == leaves).astype(float)
        newton = in_leaf.T @ (residuals * weights[:, None]) / (in_leaf.T @ curvature + self.l2)
        values = self.learning_rate * newton
        return _Tree(*questions, values.astype(np.float32)), in_leaf @ values  # type: ignore[call-arg]


def _paths(tree: Any, n_leaves: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The nodes that are leaves, and the first three fields of `_Tree`, padded to full size."""
    left, right = tree.children_left, tree.children_right
    questions, ends = np.flatnonzero(left >= 0), np.flatnonzero(left < 0)
    to_node = np.zeros((n_leaves - 1, len(left)), dtype=np.float32)
    for number, node in enumerate(questions):  # A parent comes before its children.
        for child, answer in ((left[node], -1), (right[node], 1)):
            to_node[:, child] = to_node[:, node]
            to_node[number, child] = answer
    asked, leaves = np.zeros(n_leaves - 1, dtype=np.int64), np.full(n_leaves, -1)
    asked[: len(questions)], leaves[: len(ends)] = questions, ends
    thresholds = tree.threshold[asked].astype(np.float32)
    return leaves, tree.feature[asked].clip(min=0), thresholds, to_node[:, leaves]
