"""The share posteriors of one test split, arranged as the paper's tables and figures need them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from intentinf.bayes.probability import of_label
from intentinf.evaluation.scores import credit
from intentinf.reporting.results import Results


def strongest_rival(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each row, the column with the largest value apart from its label's."""
    own = np.arange(values.shape[1]) == labels[:, None]
    return np.where(own, -np.inf, values).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class SplitShares:
    split: str
    intentions: tuple[str, ...]
    fractions: np.ndarray
    table: pd.DataFrame
    labels: np.ndarray
    share: np.ndarray  # sequences × fractions × intentions × (mean, 5% quantile, 95% quantile)
    probability: np.ndarray  # sequences × intentions, at the last fraction

    @classmethod
    def of(cls, results: Results) -> list[Self]:
        """One for each split that has labelled sequences, if shares were sampled."""
        posteriors, table = results.posteriors, results.evidence.table
        parts = (posteriors.share_mean, posteriors.share_q05, posteriors.share_q95)
        splits = table["split"].where((results.labels >= 0) & posteriors.has_shares)
        return [
            cls(
                str(split),
                results.evidence.intentions,
                np.asarray(posteriors.fractions),
                table.iloc[rows].reset_index(drop=True),
                results.labels[rows],
                np.stack([part[rows] for part in parts], axis=-1),
                posteriors.probability[rows, -1],
            )
            for split, rows in splits.groupby(splits).indices.items()
        ]

    @cached_property
    def users(self) -> np.ndarray:
        """A sequence of an unknown user stands for itself."""
        user = self.table["user"]
        return user.where(user != "", self.table["sequence_id"]).to_numpy()

    @cached_property
    def is_first(self) -> np.ndarray:
        """Which sequences are their user's first of that intention."""
        return ~pd.DataFrame({"user": self.users, "label": self.labels}).duplicated().to_numpy()

    @cached_property
    def rivals(self) -> np.ndarray:
        return strongest_rival(self.share[:, -1, :, 0], self.labels)

    def final(self, intentions: np.ndarray) -> np.ndarray:
        """Mean and interval at the last fraction, of one intention for each sequence."""
        return self.share[np.arange(len(intentions)), -1, intentions]

    @cached_property
    def over_users(self) -> dict[int, np.ndarray]:
        """By true intention: `share` averaged within each user, then over the users."""
        averages = {}
        for label in np.unique(self.labels):
            rows = np.flatnonzero(self.labels == label)
            user = pd.factorize(self.users[rows])[0]
            weights = 1 / np.bincount(user)[user]
            averages[int(label)] = np.average(self.share[rows], axis=0, weights=weights)
        return averages

    def hardest(self, most: int) -> list[int]:
        """The true intentions that lead their rivals least, in their usual order."""
        lead = self.final(self.labels)[:, 0] - self.final(self.rivals)[:, 0]
        return sorted(pd.Series(lead).groupby(self.labels).mean().nsmallest(most).index)

    def by_fraction(self) -> pd.DataFrame:
        names = np.array(self.intentions, dtype=object)
        index = pd.MultiIndex.from_product(
            [names[list(self.over_users)], self.fractions, names],
            names=["true_intention", "fraction", "intention"],
        )
        values = np.stack(list(self.over_users.values())).reshape(-1, 3)
        return pd.DataFrame(values, index, ["share_mean", "share_q05", "share_q95"]).reset_index()

    def doubtful_cases(self) -> pd.DataFrame:
        """Wrong: another share is larger. Uncertain: another's interval reaches the true one's."""
        true, rival = self.final(self.labels), self.final(self.rivals)
        upper = self.share[:, -1, :, 2]
        overlapped = of_label(upper, strongest_rival(upper, self.labels)) >= true[:, 1]
        wrong = credit(self.share[:, -1, :, 0], self.labels) == 0
        table = self.table[["sequence_id", "user", "true_intention"]].assign(
            verdict=np.where(wrong, "wrong", "uncertain"),
            **dict(zip(["share_mean", "share_q05", "share_q95"], true.T, strict=True)),
            rival=np.array(self.intentions, dtype=object)[self.rivals],
            **dict(zip(["rival_mean", "rival_q05", "rival_q95"], rival.T, strict=True)),
            probability=of_label(self.probability, self.labels),
        )
        order = np.argsort(true[:, 0] - rival[:, 0], kind="stable")
        return table.iloc[order[(wrong | overlapped)[order]]].reset_index(drop=True)
