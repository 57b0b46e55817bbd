"""A run's scores and pooled shares as tables. X_low and X_high are the ends of X's interval."""

from typing import Any

import pandas as pd

from intentinf.bayes.pooled import PooledShares
from intentinf.reporting.cards import spoken

_SCORES = ["accuracy", "accuracy_low", "accuracy_high", "log_loss"]


def methods(metrics: dict[str, Any]) -> pd.DataFrame:
    """Ours and the baselines, on each split."""
    rows = [
        {"split": split, "method": spoken(name), **part["overall"]}
        for name, method in {"intentinf": metrics, **metrics["baselines"]}.items()
        for split, part in method["by_split"].items()
    ]
    table = pd.DataFrame(rows).sort_values("split", kind="stable", ignore_index=True)
    return table[["split", "method", *_SCORES, "calibration_error"]]


def groups(parts: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {"group": name, "sequences": part["by_fraction"][0]["n"]}
        | {score: part["overall"][score] for score in _SCORES}
        | part["settling"]
        for name, part in parts.items()
    )


def differences(pairs: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.json_normalize(pairs, sep="_")
    return table.rename(columns=lambda name: name.removesuffix("_mean"))


def pooled_shares(pooled: PooledShares) -> pd.DataFrame | None:
    if (shares := pooled.group_share) is None:
        return None
    fractions = pooled.parameters[["fraction"]].drop_duplicates()
    intentions = pd.DataFrame({"intention": pooled.intentions})
    table = pooled.cells.merge(fractions, how="cross").merge(intentions, how="cross")
    table[["share", "share_low", "share_high"]] = shares.reshape(-1, 3)
    return table
