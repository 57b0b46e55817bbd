"""Boosted trees that classify the steps so far. A change in their log odds is evidence."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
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
_CUTS_PER_COLUMN, _ROWS_FOR_CUTS = 8, 4000
_ROWS_PER_ROUND, _QUESTIONS_PER_ROUND = 1500, 500  # at most
_PART_OF_ROWS, _PART_OF_QUESTIONS = 0.7, 0.3
_BORROWED = 48  # columns of the actions, and of earlier cues, that a cue's trees read too
_WITHHELD = 0.1  # of those cues, so that the trees learn to do without them


class _Questions(NamedTuple):
    """Is the value in this column above this threshold?"""

    table: Tensor  # columns × rows to learn from
    columns: Tensor
    thresholds: Tensor


class Trees(Source):
    """One forest reads the actions alone, and one for each cue mends what the others leave.

    So a missing cue leaves the rest whole, and each cue's part in an answer is known. A tree asks
    the same question of all nodes of a level, so its leaf is its answers read as a binary number.
    """

    classifies = True
    columns: Tensor  # depth × forests × intentions × rounds
    thresholds: Tensor
    values: Tensor  # forests × intentions × rounds × leaves

    def __init__(
        self,
        n_actions: int,
        n_intentions: int,
        cues: Cues,
        rounds: int,
        depth: int,
        learning_rate: float,
        l2: float,
    ) -> None:
        super().__init__()
        if not (rounds >= 1 and 1 <= depth <= 6 and learning_rate > 0 and l2 > 0):
            raise InputError("The trees need a depth from 1 to 6, and their other options above 0.")
        self.n_intentions, self.summary = n_intentions, Summary(n_actions, cues)
        self.rounds, self.depth, self.learning_rate, self.l2 = rounds, depth, learning_rate, l2
        self.names = ("trees", *(f"trees:{name}" for name in cues.names))
        self._always = torch.eye(1, len(self.names))
        self._forest_of_scale = torch.eye(len(self.names))[1 + cues.cue_of_scale]
        for name in ("columns", "thresholds", "values"):
            self.register_buffer(name, torch.zeros(0))

    def fit(self, sequences: Sequences) -> None:
        random = np.random.default_rng(0)
        most = np.clip(_MOST_CELLS // self.n_intentions, _FEWEST_SEQUENCES, _MOST_SEQUENCES)
        sequences = sequences.take(np.sort(random.permutation(len(sequences))[:most]))
        tokens = sequences.actions
        prefixes = tokens.offsets[:-1, None] + prefix_lengths(tokens.lengths, TEN_FRACTIONS) - 1
        steps, weights = np.unique(prefixes, return_counts=True)
        rows = self.summary.fit(sequences).at(sequences, steps)
        speaks = self._speaks(torch.tensor(latest_levels(sequences)[steps])).T
        truth = torch.eye(self.n_intentions)[:, sequences.labels[tokens.owners[steps]]]
        weight = torch.tensor(weights).float()

        columns, tables = zip(*self._tables(rows, random), strict=True)
        questions = [_questions(table, random) for table in tables]
        by_actions = (truth @ weight + 0.5).log()[:, None].repeat(1, len(steps))
        by_cues, trees = torch.zeros_like(truth), []
        for _ in range(min(self.rounds, len(sequences))):
            for forest, (own, is_heard) in enumerate(zip(questions, speaks, strict=True)):
                probability = (by_actions + by_cues if forest else by_actions).softmax(0)
                slopes = torch.stack([truth - probability, probability * (1 - probability)])
                slopes *= weight * is_heard
                asked, leaves = self._grow(own, slopes)
                totals = torch.zeros(2, self.n_intentions, 2**self.depth)
                totals.scatter_add_(2, leaves.expand_as(slopes), slopes)
                values = self.learning_rate * totals[0] / (totals[1] + self.l2)
                (by_cues if forest else by_actions).addcmul_(values.gather(1, leaves), is_heard)
                read = torch.tensor(columns[forest])[own.columns[asked]]
                trees.append((read, own.thresholds[asked], values))
        read, thresholds, self.values = (
            torch.stack(part).unflatten(0, (-1, len(columns))).movedim(0, 2).contiguous()
            for part in zip(*trees, strict=True)
        )
        self.columns, self.thresholds = (
            part.movedim(-1, 0).contiguous() for part in (self.summary.narrow(read), thresholds)
        )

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
        columns, thresholds, asked = self._distinct
        answers = (rows.T.index_select(0, columns) > thresholds).float()
        digits = answers.index_select(0, asked).view(self.depth, -1)
        leaves = (2.0 ** torch.arange(self.depth) @ digits).long()
        values = self.values.gather(-1, leaves.view(*self.values.shape[:-1], -1))
        return values.sum(2).permute(2, 0, 1)

    @cached_property
    def _distinct(self) -> tuple[Tensor, Tensor, Tensor]:
        """The different questions, and which of them each tree asks at each level."""
        pairs = torch.stack([self.columns, self.thresholds], dim=-1).view(-1, 2).numpy()
        distinct, asked = map(torch.tensor, np.unique(pairs, axis=0, return_inverse=True))
        return distinct[:, 0].long(), distinct[:, 1:], asked.flatten()

    def _grow(self, questions: _Questions, slopes: Tensor) -> tuple[Tensor, Tensor]:
        """A tree for each intention, from the loss's first and second slopes (2 × intentions ×
        rows). Gives intentions × depth questions, and intentions × rows leaves."""
        table, columns, thresholds = questions
        # Rows that are still wrong are drawn more often, and count for less.
        need = slopes[0].square().sum(0).sqrt()
        need = need + 0.2 * need.mean() + 1e-9
        chance = (need / need.sum() * min(_ROWS_PER_ROUND, _PART_OF_ROWS * len(need))).clamp(max=1)
        rows = (torch.rand_like(chance) < chance).nonzero()[:, 0]
        n_offered = min(_QUESTIONS_PER_ROUND, 1 + int(_PART_OF_QUESTIONS * len(columns)))
        offered = torch.randperm(len(columns))[:n_offered]
        answers = (table[:, rows][columns[offered]] > thresholds[offered, None]).float()
        sample = slopes[:, :, None, rows] / chance[rows]

        asked, leaves = [], torch.zeros_like(slopes[0], dtype=torch.int64)
        for level in range(self.depth):
            by_leaf = sample * (leaves[:, None, rows] == torch.arange(2**level)[:, None])
            above = by_leaf @ answers.T
            below = by_leaf.sum(-1, keepdim=True) - above
            gains = [side[0].square() / (side[1] + self.l2) for side in (above, below)]
            best = offered[(gains[0] + gains[1]).sum(1).argmax(1)]
            leaves += (table[columns[best]] > thresholds[best, None]) * 2**level
            asked.append(best)
        return torch.stack(asked, dim=1), leaves


def _questions(table: np.ndarray, random: np.random.Generator) -> _Questions:
    """A threshold lies between two values, so that rounding cannot move one of them across it."""
    columns, thresholds = [0], [np.inf]
    sample = np.sort(table[random.permutation(len(table))[:_ROWS_FOR_CUTS]].T)
    for column, values in enumerate(sample):
        # Most columns are mostly at their lowest, so the cuts are spread over the other values.
        if (n_lowest := np.searchsorted(values, values[0], "right")) < len(values):
            places = np.linspace(n_lowest, len(values), _CUTS_PER_COLUMN, endpoint=False, dtype=int)
            firsts = np.unique(np.searchsorted(values, values[places]))
            columns += [column] * len(firsts)
            thresholds += ((values[firsts - 1] + values[firsts]) / 2).tolist()
    return _Questions(torch.tensor(table.T).contiguous(), *map(torch.tensor, (columns, thresholds)))
