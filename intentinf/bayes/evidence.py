"""What the sources said about each step, which is all that inference needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from intentinf.bayes.probability import posterior
from intentinf.data.labels import caseless
from intentinf.data.ragged import Ragged
from intentinf.errors import InputError

EVIDENCE_COLUMNS = ("sequence_id", "user", "split", "true_intention")
NETWORK, POOLED = "network", "pooled"
# Finite, so that when zeros refute every intention, those refuted least often remain.
LOG_OF_ZERO = -1e6
_GRID = 2.0**-32  # sums and differences of its multiples are exact


@dataclass(frozen=True, eq=False)
class Evidence:
    """`steps[s][k, j, i]`: the log likelihood that source j gives step k of sequence s under i.

    The first source is `NETWORK`, from which the share comes. The probability comes from `POOLED`,
    which a calibration makes of all sources, or else from the network too.

    `table` has a row for each sequence: `EVIDENCE_COLUMNS`, then the user's own columns.
    Every cell is text, and an unknown user or intention is the empty string.
    """

    steps: Ragged
    sources: tuple[str, ...]
    intentions: tuple[str, ...]
    table: pd.DataFrame
    actions: Ragged | None = None  # indices; into action_names, if there are any
    action_names: tuple[str, ...] = ()
    simulated: bool = False
    virtual_users: bool = False
    prior: np.ndarray | None = None  # as learnt in training: one for all, or a row per sequence
    trained_on: np.ndarray | None = None  # which sequences the model learnt from; never scored
    novelty: np.ndarray | None = None  # by step: the part of held-out sequences that fitted better

    @classmethod
    def of_network(cls, log_p: Ragged, *others: Any, **fields: Any) -> Self:
        return cls(log_p.like(log_p.values[:, None]), (NETWORK,), *others, **fields)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Of one kind, with the first part's prior, and nothing marked as trained on."""
        actions = [part.actions for part in parts if part.actions is not None]
        novelties = [part.novelty for part in parts if part.novelty is not None]
        return replace(
            parts[0],
            steps=Ragged.join([part.steps for part in parts]),
            table=pd.concat([part.table for part in parts], ignore_index=True),
            actions=Ragged.join(actions) if actions else None,
            trained_on=None,
            novelty=np.concatenate(novelties) if len(novelties) == len(parts) else None,
        )

    def take(self, indices: np.ndarray) -> Self:
        """The sequences at these indices, or under this mask."""
        has_rows = self.prior is not None and self.prior.ndim == 2
        return replace(
            self,
            steps=self.steps.take(indices),
            table=self.table.iloc[indices].reset_index(drop=True),
            actions=None if self.actions is None else self.actions.take(indices),
            prior=np.asarray(self.prior)[indices] if has_rows else self.prior,
            trained_on=None if self.trained_on is None else self.trained_on[indices],
            novelty=None if self.novelty is None else self.novelty[self.steps.steps_of(indices)],
        )

    def pooled_to(self, log_likelihood: Ragged) -> Self:
        """The network's evidence, and as `POOLED` each step's change in this log likelihood."""
        totals = log_likelihood.like(np.round(_finite(log_likelihood.values) / _GRID) * _GRID)
        changes = totals.values - totals.lagged(1, fill=0)
        steps = self.steps.like(np.stack([self.log_p.values, changes], axis=1))
        return replace(self, steps=steps, sources=(NETWORK, POOLED))

    @property
    def unpooled(self) -> Self:
        """The network's evidence alone."""
        return replace(self, steps=self.steps.like(self.steps.values[:, :1]), sources=(NETWORK,))

    @cached_property
    def log_p(self) -> Ragged:
        """`[s][k, i]`: the log probability that network i gave to action k of sequence s."""
        return self.steps.like(self.steps.values[:, 0])

    @cached_property
    def labels(self) -> np.ndarray:
        """Each sequence's index in `intentions`, or -1 if it is not to be scored."""
        intentions = pd.Index(self.intentions, dtype=object)
        labels = intentions.get_indexer(pd.Index(self.table["true_intention"]))
        return labels if self.trained_on is None else np.where(self.trained_on, -1, labels)

    @property
    def moves(self) -> Ragged:
        """Steps × intentions: what each step adds to the log likelihood."""
        source = self.sources.index(POOLED if POOLED in self.sources else NETWORK)
        return self.steps.like(self.steps.values[:, source])

    def probability(self, prior: np.ndarray) -> Ragged:
        """After each step, the chance that the whole sequence has each intention."""
        log_likelihood = self.steps.like(_finite(self.moves.values)).cumsum().values
        prior = prior[self.steps.owners] if prior.ndim == 2 else prior
        return self.steps.like(posterior(log_likelihood, prior))


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isneginf(values), LOG_OF_ZERO, values).astype(np.float64, copy=False)


def column_named(name: str, table: pd.DataFrame, aliases: Mapping[str, str], key: str) -> str:
    """The per-sequence column that a user means, by their log's name for it or by ours."""
    own = {column.removeprefix("own_"): column for column in table}
    known = own | dict(aliases) | {column: column for column in table}
    known |= dict.fromkeys(("intention", "true_intention"), "true_intention")
    found = known.get(name) or {caseless(k): v for k, v in known.items()}.get(caseless(name))
    if found is None:
        raise InputError(
            f"{key} names {name!r}, which is no column with one value in each sequence; "
            f"choose from {', '.join(dict.fromkeys([*aliases, *own]))}."
        )
    return "true_intention" if found == "intention" else found
