"""A run's scores, as metrics.json holds them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from intentinf.bayes.evidence import column_named
from intentinf.bayes.posteriors import Posteriors
from intentinf.data.folds import people_of
from intentinf.data.labels import in_order
from intentinf.data.ragged import Ragged
from intentinf.evaluation.groups import differences, settling
from intentinf.evaluation.scores import Outcomes, credit, leaders, paired_interval

FEWEST_USERS_TO_RESAMPLE = 10


def share_ceiling(posteriors: Posteriors) -> np.ndarray:
    """The largest mean share that each prefix allows: one intention explains all its actions."""
    n, alpha = posteriors.n_observed, posteriors.alpha
    return (n + alpha) / (n + alpha * len(posteriors.evidence.intentions))


def score(
    posteriors: Posteriors,
    baselines: Mapping[str, Ragged],
    group_by: Sequence[str] = (),
    seed: int = 0,
    aliases: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Score the labelled sequences. Without any, there are only the counts and the names."""
    evidence = posteriors.evidence
    table = evidence.table
    columns = {
        name: column_named(name, table, aliases or {}, "report.group_by") for name in group_by
    }
    labels = evidence.labels
    scored = labels >= 0
    counts = {
        "intentions": list(evidence.intentions),
        "simulated": bool(evidence.simulated),
        "n_sequences": len(labels),
        "n_scored": int(scored.sum()),
        "n_trained_on": 0 if evidence.trained_on is None else int(evidence.trained_on.sum()),
    }
    if not scored.any():
        return counts

    labels, table = labels[scored], table[scored]
    probability = posteriors.probability[scored]
    people = people_of(table["user"], evidence.virtual_users)
    ours = _Sheet(Outcomes.of(probability, labels), posteriors.fractions, people)
    ours.extras = (
        {
            "share_accuracy": credit(posteriors.share_mean[scored], labels),
            "top_share_mean": posteriors.share_mean[scored].max(axis=-1),
            "top_share_ceiling": share_ceiling(posteriors)[scored],
        }
        if posteriors.has_shares
        else {}
    )
    users = real_users(table["user"].to_numpy(), evidence.virtual_users)

    def baseline(steps: Ragged) -> dict[str, Any]:
        theirs = Outcomes.of(steps.at_prefixes(posteriors.n_observed)[scored], labels)
        gaps = {
            "accuracy": ours.outcomes.credit - theirs.credit,
            "log_loss": ours.outcomes.surprise - theirs.surprise,
        }
        sheet = _Sheet(theirs, posteriors.fractions, people)
        return {
            **sheet.whole(),
            "by_split": sheet.by(table["split"]),
            **_step_scores(steps.take(scored), labels, people),
            "ours_minus_baseline": {
                name: paired_interval(values, users, seed)._asdict()
                for name, values in gaps.items()
            },
            "resampled": "sequences" if users is None else "users",
        }

    steps = evidence.probability(posteriors.prior).take(scored)
    return {
        **counts,
        "intervals_over": "sequences" if people.max() + 1 == len(people) else "people",
        **ours.whole(),
        **_step_scores(steps, labels, people),
        "by_split": ours.by(table["split"]),
        "by_intention": ours.by(table["true_intention"]),
        **_groups(ours, steps, labels, {k: table[v] for k, v in columns.items()}),
        "confusion": {
            "all_fractions": _confusion(leaders(probability).sum(axis=1), labels),
            "last_fraction": _confusion(leaders(probability[:, -1]), labels),
        },
        "when_sure": ours.outcomes.when_sure(),
        "reliability": ours.outcomes.reliability().to_dict("records"),
        "baselines": {name: baseline(steps) for name, steps in baselines.items()},
    }


class _Sheet:
    """Outcomes for sequences × fractions, and `extras` of that shape to average beside them."""

    def __init__(self, outcomes: Outcomes, fractions: Sequence[float], people: np.ndarray) -> None:
        self.outcomes, self.people = outcomes, people
        self.fractions = [float(fraction) for fraction in fractions]
        self.extras: dict[str, np.ndarray] = {}

    def whole(self) -> dict[str, Any]:
        return self.by(pd.Series("", index=range(len(self.outcomes.credit))))[""]

    def by(self, column: pd.Series) -> dict[str, Any]:
        codes, values = pd.factorize(column, sort=True)
        width = len(self.fractions)
        overall = self._rows(codes[:, None])
        cells = iter(self._rows(codes[:, None] * width + np.arange(width)))
        return {
            value: {
                "overall": scores,
                "by_fraction": [{"fraction": at, **next(cells)} for at in self.fractions],
            }
            for value, scores in zip(values, overall, strict=True)
        }

    def _rows(self, groups: np.ndarray) -> list[Any]:
        table = self.outcomes.by(groups, self.people)
        flat = np.broadcast_to(groups, self.outcomes.credit.shape).ravel()
        for name, values in self.extras.items():
            table[name] = np.bincount(flat, values.ravel()) / table["n"]
        return table.to_dict("records")


def _groups(
    ours: _Sheet, steps: Ragged, labels: np.ndarray, columns: dict[str, pd.Series]
) -> dict[str, Any]:
    if not columns:
        return {"by_group": {}, "group_differences": {}}
    settled = settling(steps, labels)
    scores = settled.drop(columns="ends_right")
    scores.insert(0, "accuracy", ours.outcomes.credit.mean(axis=1))
    scores.insert(1, "log_loss", ours.outcomes.surprise.mean(axis=1))
    by_group, between = {}, {}
    for name, column in columns.items():
        means = settled.groupby(column.to_numpy()).mean().to_dict("index")
        parts = ours.by(column)
        by_group[name] = {key: parts[key] | {"settling": means[key]} for key in in_order(parts)}
        between[name] = differences(scores, column.to_numpy(), ours.people)
    return {"by_group": by_group, "group_differences": between}


def _step_scores(probability: Ragged, labels: np.ndarray, people: np.ndarray) -> dict[str, Any]:
    outcomes = Outcomes.of(probability.values, labels[probability.owners], probability.owners)
    by_step = outcomes.by(probability.positions, people)
    by_step.insert(0, "n_observed", by_step.index + 1)
    return {"every_step": outcomes.overall(), "by_step": by_step.to_dict("records")}


def _confusion(votes: np.ndarray, labels: np.ndarray) -> list[list[float]]:
    """Rows are true intentions and columns are answers."""
    counts = np.zeros((votes.shape[1], votes.shape[1]))
    np.add.at(counts, labels, votes)
    return counts.tolist()


def real_users(users: np.ndarray, virtual: bool) -> np.ndarray | None:
    """The groups to resample, if there are enough people. An unknown user is a group of one."""
    known = users != ""
    if virtual or len(set(users[known])) < FEWEST_USERS_TO_RESAMPLE:
        return None
    return np.where(known, pd.factorize(users)[0], -1 - np.arange(len(users)))
