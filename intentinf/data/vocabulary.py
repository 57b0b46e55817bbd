"""The actions that a model knows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from intentinf.data.corpus import Corpus
from intentinf.data.labels import action_key
from intentinf.data.ragged import Ragged

UNSEEN = -1


@dataclass(frozen=True)
class Vocabulary:
    names: tuple[str, ...]
    case_sensitive: bool

    @classmethod
    def of_training(cls, corpus: Corpus) -> Self:
        seen = np.unique(corpus.actions.values[corpus.is_training[corpus.actions.owners]])
        names = sorted(
            (corpus.action_names[code] for code in seen),
            key=lambda name: action_key(name, case_sensitive=corpus.case_sensitive),
        )
        return cls(tuple(names), corpus.case_sensitive)

    def __len__(self) -> int:
        return len(self.names)

    def token(self, action: str) -> int:
        """The action's index, or `UNSEEN`."""
        return self._tokens.get(action_key(action, case_sensitive=self.case_sensitive), UNSEEN)

    def tokens(self, actions: Iterable[str]) -> np.ndarray:
        return np.array([self.token(action) for action in actions], dtype=np.int64)

    def encode(self, corpus: Corpus) -> Ragged:
        return corpus.actions.like(self.tokens(corpus.action_names)[corpus.actions.values])

    @cached_property
    def _tokens(self) -> dict[str, int]:
        return {
            action_key(name, case_sensitive=self.case_sensitive): token
            for token, name in enumerate(self.names)
        }
