"""The end of a sweep: variants ranked by validation score, with their seeds folded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from intentinf.reporting import score_figures, style
from intentinf.reporting.rendering import write_page
from intentinf.reporting.spreadsheet import write_csv
from intentinf.reporting.terminal import print_table, say

# Each score's heading and format.
SCORES = {
    "validation_score": ("validation score", ".3f"),
    "accuracy": ("test accuracy", ".1%"),
    "log_loss": ("test log loss", ".3f"),
    "calibration_error": ("calibration error", ".3f"),
    "next_action_accuracy": ("next-action accuracy", ".1%"),
    "best_baseline_log_loss": ("best baseline's log loss", ".3f"),
}
_TERMINAL_SCORES = ("validation_score", "accuracy", "log_loss")


@dataclass(frozen=True)
class Entry:
    name: str
    overrides: Mapping[str, str]  # the swept keys' values
    metrics: Mapping[str, Any]
    folder: Path


def write_comparison(variants: Sequence[Entry], folder: Path) -> None:
    table = rank(variants)
    write_csv(table, folder / "comparison.csv")
    rows = table.to_dict("records")
    cells = [{score: _with_spread(row, score) for score in SCORES} for row in rows]
    ranks = ["–" if pd.isna(place) else str(place) for place in table["rank"]]
    names = [f"{row['variant']}{' *' * row['simulated']}" for row in rows]

    say("\nVariants, ranked by validation score (held-out log loss; lower is better)", "bold")
    print_table(
        ["rank", "variant", "seeds", *(SCORES[score][0] for score in _TERMINAL_SCORES)],
        (
            [place, name, str(row["seeds"]), *(cell[score] for score in _TERMINAL_SCORES)]
            for place, name, row, cell in zip(ranks, names, rows, cells, strict=True)
        ),
        labels=2,
    )
    if table["simulated"].any():
        say("* simulated data")
    reports = {
        name: [(member.overrides.get("seed"), member.folder.name) for member in members]
        for name, members in _fold(variants).items()
    }
    write_page(
        "comparison.html",
        folder / "comparison.html",
        rows=list(zip(ranks, rows, cells, strict=True)),
        scores={score: look[0] for score, look in SCORES.items() if table[score].notna().any()},
        reports=reports,
        svg=_figure(variants, list(table["variant"])),
        n_runs=len(variants),
        several_data_sets=table["data"].nunique() > 1,
    )


def rank(variants: Sequence[Entry]) -> pd.DataFrame:
    """A row for each variant. Scores on different data say nothing of each other, so each value
    of the `dataset` keys has its own ranking."""
    rows = []
    for name, members in _fold(variants).items():
        scores = pd.DataFrame([_scores(member.metrics) for member in members], dtype=float)
        data = {k: v for k, v in members[0].overrides.items() if k.split(".")[0] == "dataset"}
        row = {"variant": name, "data": _label(data), "seeds": len(members)}
        for score in SCORES:
            row |= {score: scores[score].mean(), f"{score}_sd": scores[score].std()}
        flagged = (member.metrics.get("convergence", {}).get("flagged", 0) for member in members)
        simulated = bool(members[0].metrics.get("simulated"))
        rows.append(row | {"flagged": sum(flagged), "simulated": simulated})
    table = pd.DataFrame(rows).sort_values(["data", "validation_score"], kind="stable")
    places = table.groupby("data")["validation_score"].rank(method="min")
    table.insert(0, "rank", places.astype("Int64"))
    return table.reset_index(drop=True)


def _fold(variants: Sequence[Entry]) -> dict[str, list[Entry]]:
    folded: dict[str, list[Entry]] = {}
    for variant in variants:
        others = {key: value for key, value in variant.overrides.items() if key != "seed"}
        folded.setdefault(_label(others) or "all seeds", []).append(variant)
    return folded


def _label(overrides: Mapping[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in overrides.items())


def _scores(metrics: Mapping[str, Any]) -> dict[str, float | None]:
    baselines = [one["overall"]["log_loss"] for one in metrics.get("baselines", {}).values()]
    found = {
        **metrics,
        **metrics.get("overall", {}),
        "best_baseline_log_loss": min(baselines, default=None),
    }
    return {score: found.get(score) for score in SCORES}


def _with_spread(row: Mapping[Any, Any], score: str) -> str:
    numbers = (row[score], row[f"{score}_sd"])
    return " ± ".join(format(n, SCORES[score][1]) for n in numbers if pd.notna(n)) or "–"


def _figure(variants: Sequence[Entry], ranked: list[str]) -> bytes | None:
    folded, curves = _fold(variants), {}
    for name in ranked:
        if rows := [row for one in folded[name] for row in one.metrics.get("by_fraction", [])]:
            curves[name] = pd.DataFrame(rows).groupby("fraction").mean()
    if not curves:
        return None
    with style.house_style(curves):
        return style.svg(score_figures.variants_by_fraction(curves))
