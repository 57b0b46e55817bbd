"""The one type that every reader and simulator gives, and the actions that a model knows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from intentinf.data.candidates import UNSEEN, Candidates
from intentinf.data.config import AT_INTENTION
from intentinf.data.labels import action_key, caseless
from intentinf.data.ragged import Ragged
from intentinf.data.schema import Schema

TRAIN = "train"
VALIDATION = "val"
TEST = "test"
UNLABELLED = "unlabelled"
SEQUENCE_COLUMNS = ("sequence_id", "user", "split", "intention")
# The columns of `Sequences.table`, of the evidence and of posteriors.csv.
_RESERVED = frozenset(
    {"sequence_id", "user", "split", "intention", "true_intention", "fraction", "n_observed"}
    | {"probability", "share_mean", "share_q05", "share_q95", "rhat", "ess_bulk", "ess_tail"}
    | {"novelty", "sampler"}
)
_UNITS = (1e3, 1e6, 1e9)
OTHER = "(other)"  # the action that stands for all that `max_actions` left out
PAUSE = "pause"  # in a stream that was cut at its labels: the gap before a first step
GAP, FEATURE = "gap", "feature:"


@dataclass(frozen=True, eq=False)
class Sequences:
    """A table of steps, in order, and a table of the sequences that they make up.

    `steps` has a categorical `action`, and may have a `GAP` and columns that begin with `FEATURE`.
    `table` has `SEQUENCE_COLUMNS`, then the user's own; its cells are all text, and an unknown
    user or intention is the empty string.
    """

    name: str
    steps: pd.DataFrame
    lengths: np.ndarray  # how many steps each sequence has
    table: pd.DataFrame
    intentions: tuple[str, ...]
    case_sensitive: bool = False  # whether actions that differ only in case were kept apart
    simulated: bool = False
    virtual_users: bool = False  # users were dealt at random, and are not people
    schema: Schema = field(default_factory=Schema)
    notes: tuple[str, ...] = ()  # what the reader changed or left out, for the user to see
    unused: tuple[str, ...] = ()  # the log's columns that play no role
    candidates: Candidates | None = None  # where actions are uncertain; `action` is the likeliest
    levels: np.ndarray | None = None  # steps × scales: the gap and features, once a model's

    @classmethod
    def from_lists(
        cls,
        name: str,
        actions: Sequence[Sequence[str]],
        rows: Sequence[Mapping[str, str]],
        intentions: tuple[str, ...],
        **fields: Any,
    ) -> Self:
        """From each sequence's action names, and its row of `table`."""
        steps = pd.DataFrame({"action": pd.Categorical(list(chain.from_iterable(actions)))})
        lengths = np.array(list(map(len, actions)), dtype=np.int64)
        table = pd.DataFrame(list(rows))
        columns = dict.fromkeys([*SEQUENCE_COLUMNS, *table.columns])
        table = table.reindex(columns=list(columns), fill_value="").astype(str)
        return cls(name, steps, lengths, table, intentions, **fields)

    @cached_property
    def actions(self) -> Ragged:
        """Each sequence's indices into `action_names`, or `UNSEEN`."""
        return Ragged.from_lengths(self.steps["action"].cat.codes.to_numpy(np.int64), self.lengths)

    @cached_property
    def action_names(self) -> tuple[str, ...]:
        return tuple(self.steps["action"].cat.categories)

    @property
    def features(self) -> pd.DataFrame:
        named = {
            name: name.removeprefix(FEATURE) for name in self.steps if name.startswith(FEATURE)
        }
        return self.steps[list(named)].rename(columns=named)

    @property
    def is_cut_at_labels(self) -> bool:
        return self.schema.cut == AT_INTENTION

    @property
    def streams(self) -> np.ndarray:
        """For sequences that were cut from streams, a number for each one's."""
        return pd.factorize(self.table["sequence_id"].str.rpartition("/")[0])[0]

    @property
    def uncut_steps(self) -> pd.DataFrame:
        """With the gaps that cutting a stream took from the first steps."""
        steps = self.steps
        return steps.assign(**{GAP: steps[GAP].fillna(steps[PAUSE])}) if PAUSE in steps else steps

    @property
    def alternatives(self) -> Candidates:
        """The candidates; of a certain action, itself."""
        return self.candidates or Candidates.certain(self.actions.values)

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each sequence's index in `intentions`, or -1."""
        return pd.Index(self.intentions, dtype=object).get_indexer(self.table["intention"])

    @property
    def is_training(self) -> np.ndarray:
        """Which sequences a model may learn from. All others are predicted."""
        return self.table["split"].isin([TRAIN, VALIDATION]).to_numpy() & (self.labels >= 0)

    def take(self, indices: np.ndarray) -> Self:
        """The sequences at these indices, or under this mask."""
        table = self.table.iloc[indices].reset_index(drop=True)
        return self._at(self.actions.steps_of(indices), lengths=self.lengths[indices], table=table)

    def where(self, kept: np.ndarray) -> Self:
        """The same sequences with only the steps under this mask."""
        lengths = np.bincount(self.actions.owners[kept], minlength=len(self))
        return self._at(kept, lengths=lengths)

    def among(self, intentions: tuple[str, ...]) -> Self:
        """These intentions only. Unlabelled sequences stay."""
        kept = self.table["intention"].isin([*intentions, ""]).to_numpy()
        return replace(self.take(kept), intentions=intentions)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def assign(self, **columns: Any) -> Self:
        """With these columns of `table` replaced."""
        return replace(self, table=self.table.assign(**columns).astype(str))

    def _at(self, steps: np.ndarray, **fields: Any) -> Self:
        return replace(
            self,
            steps=self.steps.iloc[steps].reset_index(drop=True),
            candidates=self.candidates and self.candidates.at(steps),
            levels=None if self.levels is None else self.levels[steps],
            **fields,
        )


@dataclass(frozen=True, eq=False)
class Vocabulary:
    names: tuple[str, ...]
    case_sensitive: bool
    base_rates: np.ndarray  # how common each action is in training

    @classmethod
    def of_training(cls, sequences: Sequences) -> Self:
        steps = sequences.is_training[sequences.actions.owners]
        totals = sequences.alternatives.at(steps).totals(len(sequences.action_names))
        keys = [
            action_key(n, case_sensitive=sequences.case_sensitive) for n in sequences.action_names
        ]
        seen = sorted(np.flatnonzero(totals), key=keys.__getitem__)
        names = tuple(sequences.action_names[code] for code in seen)
        return cls(
            names, sequences.case_sensitive, (totals[seen] + 0.5) / (totals[seen] + 0.5).sum()
        )

    def __len__(self) -> int:
        return len(self.names)

    def token(self, action: str) -> int:
        """The action's index; or else that of `OTHER`, if there is one, or `UNSEEN`."""
        key = action_key(action, case_sensitive=self.case_sensitive)
        return self._tokens.get(key, self._tokens.get(OTHER, UNSEEN))

    def encode(self, sequences: Sequences) -> Sequences:
        """The sequences with these actions for categories, and none where one is unseen."""
        tokens = np.array([*map(self.token, sequences.action_names), UNSEEN])
        action = pd.Categorical.from_codes(tokens[sequences.actions.values], list(self.names))
        candidates = sequences.candidates and self.weigh(sequences.candidates, tokens)
        return replace(
            sequences, steps=sequences.steps.assign(action=action), candidates=candidates
        )

    def weigh(self, candidates: Candidates, tokens: np.ndarray) -> Candidates:
        """With the tokens of their actions, weighed against the base rates."""
        actions = tokens.astype(np.int16)[candidates.actions]
        return candidates._replace(actions=actions).against(self.base_rates)

    @cached_property
    def _tokens(self) -> dict[str, int]:
        return {
            action_key(name, case_sensitive=self.case_sensitive): token
            for token, name in enumerate(self.names)
        }


def gaps_between(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """In seconds. Rounding drops what the date itself leaves in the last digits of a float."""
    if later.dtype.kind in "mM":
        return np.round((later - earlier) / np.timedelta64(1, "s"), 5)
    gaps = later - earlier if later.dtype.kind != "u" else later.astype(int) - earlier.astype(int)
    return np.round(gaps / ticks_per_second(later), 5)


def ticks_per_second(moments: Any) -> Any:
    """Numbers are seconds, unless only a finer unit since 1970 makes them a date of our time."""
    return 1 + sum(
        (unit - 1) * ((moments >= 1e9 * unit) & (moments < 4e9 * unit)) for unit in _UNITS
    )


def own_names(columns: Iterable[str]) -> list[str]:
    """For the user's own columns: one that has the name of one of ours gets the prefix `own_`."""
    names: list[str] = []
    for name in columns:
        while caseless(name) in _RESERVED or name in names:
            name = f"own_{name}"
        names.append(name)
    return names
