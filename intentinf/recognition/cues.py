"""What a step holds beside its action: the timing and the features, as every source reads them.

Each cue has one scale, or several if it is wide. A scale turns a value into a level: its category,
or its quantile among the training values, so units and heavy tails do not matter. Level 0 means
that the value is missing, or is a category that training lacked.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from intentinf.data.sequences import FEATURE, GAP, Sequences

PRIOR, ACTIONS, TIMING = "prior", "actions", "timing"  # no feature may take these names
_QUANTILES, _MOST_CATEGORIES = 32, 255
_MOST_APART = 8  # more numeric features, or more that differ only in a number, go together
_WIDEST, _COMPONENTS = 32, 16  # a wider cue is read by its principal components
_SAMPLE_ROWS = 20_000
_CELLS_PER_CHUNK = 2_000_000


class Cue(NamedTuple):
    name: str
    columns: Sequence[str]  # of `Sequences.steps`
    categories: Sequence[str] = ()  # none if it is numeric

    @property
    def n_scales(self) -> int:
        return len(self.columns) if len(self.columns) <= _WIDEST else _COMPONENTS


class Scales(NamedTuple):
    bounds: Tensor  # (lowest, centre, highest) × columns
    projection: Tensor  # columns × scales
    edges: Tensor  # scales × (levels − 1), padded with infinity
    ranks: (
        Tensor  # scales × (1 + levels): the part of the training values below each level's middle
    )

    is_held: Tensor  # by scale: it never changed within a sequence, so it stands once it is given


_NO_SCALES = Scales(
    torch.zeros(3, 0), torch.zeros(0, 0), torch.zeros(0, 0), torch.zeros(0, 1), torch.zeros(0) > 0
)


@dataclass(frozen=True, eq=False)
class Cues:
    each: tuple[Cue, ...] = ()
    scales: Scales = _NO_SCALES

    @classmethod
    def of_training(cls, sequences: Sequences) -> Self:
        if not (each := tuple(_find(sequences.steps))):
            return cls()
        rows = np.random.default_rng(0).permutation(len(sequences.steps))[:_SAMPLE_ROWS]
        cells = cls(each).cells(sequences.steps.iloc[rows])
        parts = cells.split([len(cue.columns) for cue in each], dim=1)
        bounds, projections = zip(*map(_projection, parts), strict=True)
        scales = _NO_SCALES._replace(
            bounds=torch.cat(bounds, dim=1), projection=torch.block_diag(*projections)
        )
        cues = cls(each, scales)
        values, is_present = cues._project(cells)
        found = [
            _levels(column[present].numpy(), len(each[cue].categories))
            for column, present, cue in zip(values.T, is_present.T, cues.cue_of_scale, strict=True)
        ]
        edges, ranks = (
            torch.nn.utils.rnn.pad_sequence(list(part), batch_first=True, padding_value=padding)
            for part, padding in zip(zip(*found, strict=True), (np.inf, 0), strict=True)
        )
        cues = cls(each, scales._replace(edges=edges, ranks=ranks))
        levels = cues._given_levels(sequences.steps)
        before = sequences.actions.like(latest(levels, sequences)).lagged(1, fill=0)
        changes = ((levels != before) & (levels > 0) & (before > 0)).any(axis=0)
        changes[0] |= TIMING in cues.names
        return cls(each, cues.scales._replace(is_held=torch.tensor(~changes)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(cue.name for cue in self.each)

    @cached_property
    def columns(self) -> dict[str, dict[str, int]]:
        """Each with the numbers of its categories."""
        return {
            column: {name: number for number, name in enumerate(cue.categories)}
            for cue in self.each
            for column in cue.columns
        }

    @cached_property
    def cue_of_scale(self) -> Tensor:
        return _owners([cue.n_scales for cue in self.each])

    @cached_property
    def scale_of_value(self) -> Tensor:
        widths = [len(self.each[cue].categories) or 1 for cue in self.cue_of_scale]
        return _owners(widths)

    def encode(self, sequences: Sequences) -> Sequences:
        """The sequences with levels in place of their gaps and features."""
        levels, is_held = self._given_levels(sequences.steps), self.scales.is_held.numpy()
        levels[:, is_held] = latest(levels[:, is_held], sequences)
        return replace(sequences, steps=sequences.steps[["action"]], levels=levels)

    def timing_of(self, levels: np.ndarray) -> np.ndarray:
        """Of each row of levels, that of its pause; 0 where there is none."""
        return levels[:, 0] if TIMING in self.names else np.zeros(len(levels), dtype=np.int64)

    def cells(self, steps: pd.DataFrame) -> Tensor:
        """Steps × columns: numbers, a category's among them, and NaN for what is missing."""
        named = steps.reindex(columns=list(self.columns))
        for column, numbers in self.columns.items():
            if numbers:
                named[column] = named[column].map(numbers).astype(np.float32)
        return torch.tensor(named.to_numpy(np.float32))

    def rows(self, steps: Sequence[Mapping[str, Any]]) -> np.ndarray:
        """`cells` of steps that come as dictionaries."""

        def cell(step: Mapping[str, Any], column: str, numbers: dict[str, int]) -> float:
            return (
                numbers.get(step.get(column, ""), np.nan) if numbers else step.get(column, np.nan)
            )

        cells = [[cell(step, *own) for own in self.columns.items()] for step in steps]
        with np.errstate(over="ignore"):
            return np.array(cells, dtype=np.float32)

    def levels(self, cells: Tensor) -> Tensor:
        """Steps × scales."""
        values, is_present = self._project(cells)
        return (1 + (values[:, :, None] > self.scales.edges).sum(-1)) * is_present

    def values(self, levels: Tensor) -> Tensor:
        """Along the last axis, a rank for each numeric scale and 1 for a category; 0 if missing."""
        return self._values[torch.arange(len(self._values)), levels[..., self.scale_of_value]]

    def for_networks(self, levels: Tensor) -> Tensor:
        """The values from −2 to 2. A missing one is 0, as the median is."""
        if not self.each:
            return levels.float()
        values = self.values(levels)
        return (4 * values - 2) * (values > 0)

    def phrases(self, levels: Sequence[int], action: str) -> list[str]:
        """What each cue was at one step, in words. A missing one leaves the action alone."""
        phrases, ranks, scale = [], self._ranks, 0
        for cue in self.each:
            third = min(int(3 * ranks[scale][levels[scale]]), 2)
            if not any(levels[scale : scale + cue.n_scales]):
                phrases.append(action)
            elif cue.n_scales > 1:
                phrases.append(f"{cue.name} at {action}")
            elif cue.categories:
                phrases.append(f"{cue.name} = {cue.categories[levels[scale] - 1]}")
            elif cue.name == TIMING:
                phrases.append(f"a {('short', 'medium', 'long')[third]} pause before {action}")
            else:
                phrases.append(f"a {('low', 'medium', 'high')[third]} {cue.name} at {action}")
            scale += cue.n_scales
        return phrases

    def _given_levels(self, steps: pd.DataFrame) -> np.ndarray:
        size = _CELLS_PER_CHUNK // (1 + len(self.columns) + self.scales.edges.numel())
        levels = np.zeros((len(steps), len(self.cue_of_scale)), dtype=np.int16)
        for start in range(0, len(steps) if self.each else 0, size):
            levels[start : start + size] = self.levels(self.cells(steps.iloc[start : start + size]))
        return levels

    def _project(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        (lowest, centre, highest), projection = self.scales.bounds, self.scales.projection
        is_present = cells.isfinite()
        centred = torch.where(is_present, cells.clamp(lowest, highest) - centre, 0)
        return centred @ projection, is_present.float() @ self._reads > 0

    @cached_property
    def _reads(self) -> Tensor:
        return self.scales.projection.abs()

    @cached_property
    def _ranks(self) -> list[list[float]]:
        return self.scales.ranks.tolist()

    @cached_property
    def _values(self) -> Tensor:
        """Values × levels."""
        ranks = self.scales.ranks
        rows = [
            torch.eye(len(own))[1 : 1 + n] if (n := len(self.each[cue].categories)) else own[None]
            for own, cue in zip(ranks, self.cue_of_scale, strict=True)
        ]
        return torch.cat([ranks[:0], *rows])


def latest(levels: np.ndarray, sequences: Sequences) -> np.ndarray:
    """With each missing level replaced by the last one before it in its sequence."""
    is_fresh, steps = (
        (levels > 0) | (sequences.actions.positions == 0)[:, None],
        np.arange(len(levels)),
    )
    return np.take_along_axis(levels, np.maximum.accumulate(is_fresh * steps[:, None]), axis=0)


def _find(steps: pd.DataFrame) -> Iterator[Cue]:
    """A column that never varies is no cue."""
    if GAP in steps and steps[GAP].nunique() > 1:
        yield Cue(TIMING, [GAP])
    features = steps[[column for column in steps if column.startswith(FEATURE)]]
    features = features.loc[:, (features != features.iloc[0]).any() & features.notna().any()]
    stems = {column: re.sub(r"\d+$", "*", column) for column in features.select_dtypes("number")}
    sizes, groups = Counter(stems.values()), dict[str, list[str]]()
    apart = [column for column, stem in stems.items() if sizes[stem] <= _MOST_APART]
    for column in features:
        group = stems[column] if column in stems and column not in apart else column
        groups.setdefault("" if column in apart[_MOST_APART:] else group, []).append(column)
    taken = {PRIOR, ACTIONS, TIMING}
    for group, columns in groups.items():
        name = (group if len(columns) > 1 else columns[0]).removeprefix(FEATURE) or "other features"
        while name in taken:
            name = f"own_{name}"
        taken.add(name)
        counts = pd.Series() if columns[0] in stems else features[columns[0]].value_counts()
        yield Cue(name, columns, sorted(counts[counts > 0].index[:_MOST_CATEGORIES]))


def _projection(cells: Tensor) -> tuple[Tensor, Tensor]:
    width = cells.shape[1]
    if width <= _WIDEST:
        return torch.tensor([[-np.inf], [0], [np.inf]]).expand(3, width), torch.eye(width)
    from sklearn.utils.extmath import randomized_svd

    bounds = torch.cat(
        [part.nanquantile(torch.tensor([0.01, 0.5, 0.99]), 0) for part in cells.split(256, 1)], 1
    ).nan_to_num()
    centred = (cells.clamp(bounds[0], bounds[2]) - bounds[1]).nan_to_num().double()
    # An embedding's columns vary more where they say more, so only unlike units are evened out.
    spread = centred.std(0).clamp(min=1e-12)
    unit = spread.median().clamp(spread / 2, spread * 2)
    scaled = ((centred - centred.mean(0)) / unit).numpy()
    axes = torch.zeros(_COMPONENTS, width)
    axes[: len(scaled)] = torch.tensor(randomized_svd(scaled, _COMPONENTS, random_state=0)[2])
    return bounds, (axes / unit).T.float()


def _levels(values: np.ndarray, n_categories: int) -> tuple[Tensor, Tensor]:
    """The edges between the levels, and their ranks."""
    edges, distinct = np.arange(1, n_categories) - 0.5, np.unique(values).astype(np.float64)
    if not n_categories and len(distinct) > 1:
        # An edge lies between two values, so that rounding cannot move one of them across it.
        edges = (distinct[1:] + distinct[:-1]) / 2
        if len(distinct) > _QUANTILES:
            quantiles = np.quantile(values, np.arange(1, _QUANTILES) / _QUANTILES, method="lower")
            edges = np.unique(edges[np.searchsorted(distinct, quantiles).clip(max=len(edges) - 1)])
    counts = np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1) + 1
    ranks = (counts.cumsum() - counts / 2) / counts.sum()
    return torch.tensor(edges).float(), torch.tensor([0, *ranks.clip(min=0.001)]).float()


def _owners(widths: list[int]) -> Tensor:
    return torch.repeat_interleave(torch.tensor(widths, dtype=torch.int64))
