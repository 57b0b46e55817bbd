"""The one type that every reader and simulator gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from intentinf.data.ragged import Ragged
from intentinf.data.schema import Schema

TRAIN = "train"
VALIDATION = "val"
TEST = "test"
UNLABELLED = "unlabelled"
SEQUENCE_COLUMNS = ("sequence_id", "user", "split", "intention")


@dataclass(frozen=True, eq=False)
class Corpus:
    """Sequences of actions, and what is known about each.

    `sequences` has a row for each sequence of `actions`: `SEQUENCE_COLUMNS`, then the user's own
    columns. Every cell is text, and an unknown user or intention is the empty string.
    """

    name: str
    actions: Ragged  # int32 indices into action_names
    action_names: tuple[str, ...]
    sequences: pd.DataFrame
    intentions: tuple[str, ...]
    case_sensitive: bool = False  # whether actions that differ only in case were kept apart
    simulated: bool = False
    virtual_users: bool = False  # users were dealt at random, and are not people
    schema: Schema = field(default_factory=Schema)
    notes: tuple[str, ...] = ()  # what the reader changed or left out, for the user to see

    @classmethod
    def from_lists(
        cls,
        name: str,
        actions: Sequence[Sequence[str]],
        sequences: Sequence[Mapping[str, str]],
        intentions: tuple[str, ...],
        **fields: Any,
    ) -> Self:
        """From each sequence's action names, and its row of `sequences`."""
        names = sorted({action for sequence in actions for action in sequence})
        index = {action: code for code, action in enumerate(names)}
        codes = np.fromiter((index[action] for steps in actions for action in steps), np.int32)
        ragged = Ragged.from_lengths(codes, [len(steps) for steps in actions])
        table = pd.DataFrame(list(sequences))
        columns = dict.fromkeys([*SEQUENCE_COLUMNS, *table.columns])
        table = table.reindex(columns=list(columns), fill_value="").astype(str)
        return cls(name, ragged, tuple(names), table, intentions, **fields)

    def __len__(self) -> int:
        return len(self.sequences)

    @property
    def labels(self) -> np.ndarray:
        """Each sequence's index in `intentions`, or -1."""
        return pd.Index(self.intentions, dtype=object).get_indexer(self.sequences["intention"])

    @property
    def is_training(self) -> np.ndarray:
        """Which sequences a model may learn from. All others are predicted."""
        return self.sequences["split"].isin([TRAIN, VALIDATION]).to_numpy() & (self.labels >= 0)

    def take(self, indices: np.ndarray) -> Self:
        """The sequences at these indices, or under this mask."""
        sequences = self.sequences.iloc[indices].reset_index(drop=True)
        return replace(self, actions=self.actions.take(indices), sequences=sequences)

    def among(self, intentions: tuple[str, ...]) -> Self:
        """These intentions only. Unlabelled sequences stay."""
        kept = self.sequences["intention"].isin([*intentions, ""]).to_numpy()
        return replace(self.take(kept), intentions=intentions)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def assign(self, **columns: Any) -> Self:
        """With these columns of `sequences` replaced."""
        return replace(self, sequences=self.sequences.assign(**columns).astype(str))
