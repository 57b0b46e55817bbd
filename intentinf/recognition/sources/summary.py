"""All steps so far as one row of numbers, for classifiers to read."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from intentinf.data.labels import caseless
from intentinf.data.sequences import Sequences
from intentinf.networks.ngram import SizedByData
from intentinf.recognition.cues import Cues
from intentinf.recognition.sources.interface import Observation, latest_levels

_MOST_ACTIONS, _MOST_WORDS, _MOST_PAIRS = 200, 100, 200  # the commonest of each
_CLOSELY_WATCHED = 32
_GRID = 2.0**-12  # sums of its multiples are exact, so a stream and a batch take the same branches
_ROWS_PER_CHUNK = 320

Running = tuple[Tensor, Tensor, Tensor]  # the token before, the totals, and the latest levels


class Summary(SizedByData):
    """It counts the actions, the words in their names (such as a verb and its object) and pairs of
    actions. For the commonest actions it also has their part of the steps, and whether they came
    last. Of each cue it has the latest value and the mean, overall and at each of those actions."""

    marks: Tensor  # (actions + 1) × (actions, commonest first, and words)
    pairs: Tensor

    def __init__(self, n_actions: int, cues: Cues) -> None:
        super().__init__()
        self.n_actions, self.cues = n_actions, cues
        self.n_watched = min(n_actions, _CLOSELY_WATCHED)
        self._cue_of_value = cues.cue_of_scale[cues.scale_of_value]
        is_single = torch.bincount(self._cue_of_value)[self._cue_of_value] == 1
        is_taken = is_single[:, None] | (torch.arange(1 + self.n_watched) == 0)
        self._value_of_mean, self._action_of_mean = is_taken.nonzero().T
        for name in ("marks", "pairs"):
            self.register_buffer(name, torch.zeros(0))

    def fit(self, sequences: Sequences) -> Self:
        tokens, uses = sequences.actions, sequences.alternatives.totals(self.n_actions)
        words = [set(re.findall(r"[^\W_]+", caseless(name))) for name in sequences.action_names]
        sharing, word_uses = Counter(word for own in words for word in own), Counter[str]()
        for own, count in zip(words, uses, strict=True):
            word_uses.update(
                {word: count for word in sorted(own) if 1 < sharing[word] < len(words)}
            )
        chosen = [word for word, _ in word_uses.most_common(_MOST_WORDS)]
        is_action = (
            np.arange(len(uses))[:, None] == np.argsort(-uses, kind="stable")[:_MOST_ACTIONS]
        )
        has_word = np.array([[word in own for word in chosen] for own in words], dtype=bool)
        self.marks = torch.tensor(np.pad(np.hstack([is_action, has_word]), ((0, 1), (0, 0))))
        previous = tokens.lagged(1, fill=self.n_actions)
        pairs, counts = np.unique(previous * self.n_actions + tokens.values, return_counts=True)
        self.pairs = torch.tensor(pairs[np.argsort(-counts, kind="stable")[:_MOST_PAIRS]])
        return self

    def narrow(self, used: Tensor) -> Tensor:
        """Stop counting what is not among these columns. Gives their new numbers."""
        is_kept = torch.ones(len(self.cue_of_column), dtype=torch.bool)
        is_kept[1 + self.n_watched : self.n_counts], is_kept[used] = False, True
        marks, pairs = is_kept[1 : self.n_counts].split([self.marks.shape[1], len(self.pairs)])
        self.marks, self.pairs = self.marks[:, marks], self.pairs[pairs]
        return is_kept.cumsum(0)[used] - 1

    @property
    def n_counts(self) -> int:
        return 1 + self.marks.shape[1] + len(self.pairs)

    @property
    def cue_of_column(self) -> np.ndarray:
        """-1 for the columns that come from the actions."""
        of_cues = torch.cat([self._cue_of_value[self._value_of_mean], self._cue_of_value])
        return np.append(np.full(self.n_counts + 2 * self.n_watched, -1), of_cues)

    @property
    def is_overall(self) -> np.ndarray:
        """False for the columns that are a cue's mean at one action."""
        before, after = self.n_counts + 2 * self.n_watched, len(self._cue_of_value)
        return np.pad((self._action_of_mean == 0).numpy(), (before, after), constant_values=True)

    def beyond_labels(self, *, uncertain: bool) -> np.ndarray:
        """The columns that counts of the likeliest actions lack."""
        columns = np.arange(len(self.cue_of_column))
        is_soft = (columns <= self.marks.shape[1]) | (columns >= self.n_counts)
        return np.flatnonzero((self.cue_of_column >= 0) | (is_soft & uncertain))

    def start(self) -> Running:
        totals = torch.zeros(1, self.n_counts + 2 * len(self._value_of_mean), dtype=torch.float64)
        levels = torch.zeros_like(self.cues.cue_of_scale)[None]
        return torch.tensor([self.n_actions]), totals, levels

    def step(self, state: Running, observation: Observation) -> tuple[Tensor, Running]:
        previous, totals, levels = state
        added = self._added(previous, observation)
        totals, levels = totals + added, observation.levels_over(levels)
        return self._rows(totals, added, levels), (observation.action, totals, levels)

    def of_steps(
        self, sequences: Sequences, sizes: Iterable[int] | None = None
    ) -> Iterator[Tensor]:
        """A row for each step, in chunks."""
        tokens, start, carried = sequences.actions, 0, self.start()[1]
        previous, levels = tokens.lagged(1, fill=self.n_actions), latest_levels(sequences)
        for size in sizes or repeat(_ROWS_PER_CHUNK):
            if not len(steps := np.arange(start, min(start + size, len(previous)))):
                return
            added = self._added(torch.tensor(previous[steps]), Observation.at(sequences, steps))
            running = torch.cat([-carried, torch.zeros_like(carried), added.cumsum(0)])
            begun = (steps - tokens.positions[steps] - start + 1).clip(min=0)
            totals = running[2:] - running.index_select(0, torch.from_numpy(begun))
            yield self._rows(totals, added, torch.tensor(levels[steps]).long())
            start, carried = start + size, totals[-1:]

    def at(self, sequences: Sequences, steps: np.ndarray, columns: Any = slice(None)) -> np.ndarray:
        """The rows of these steps, which are in rising order."""
        chunks, places = np.divmod(steps, _ROWS_PER_CHUNK)
        rows = enumerate(self.of_steps(sequences))
        return torch.cat(
            [chunk[places[chunks == number]][:, columns] for number, chunk in rows]
        ).numpy()

    def _added(self, previous: Tensor, observation: Observation) -> Tensor:
        marks = observation.expected(self.marks)
        is_pair = (previous * self.n_actions + observation.action)[:, None] == self.pairs
        marks = torch.cat([torch.ones_like(marks[:, :1]), marks], dim=1)
        parts = [marks, is_pair.float()]
        if self.cues.each:
            is_present = observation.levels[:, self.cues.scale_of_value[self._value_of_mean]] > 0
            weights = marks[:, self._action_of_mean] * is_present
            parts += [
                weights * self.cues.values(observation.levels)[:, self._value_of_mean],
                weights,
            ]
        added = torch.cat(parts, dim=1)
        is_whole = observation.candidates is None and not self.cues.each
        return (added if is_whole else (added / _GRID).round() * _GRID).double()

    def _rows(self, totals: Tensor, added: Tensor, levels: Tensor) -> Tensor:
        totals, watched = totals.float(), slice(1, 1 + self.n_watched)
        counts = totals[:, : self.n_counts]
        parts = [
            counts.log1p(),
            (counts[:, watched] / counts[:, :1]).sqrt(),
            added[:, watched].float(),
        ]
        if self.cues.each:
            sums, weights = totals[:, self.n_counts :].chunk(2, dim=1)
            parts += [sums / weights.clamp(min=1), self.cues.values(levels)]
        return torch.cat(parts, dim=1)
