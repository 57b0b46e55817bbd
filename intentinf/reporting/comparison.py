"""The end of a sweep: variants ranked by validation score, with their seeds folded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from intentinf.evaluation.intervals import paired_difference
from intentinf.reporting import score_figures, style
from intentinf.reporting.latex import write_latex
from intentinf.reporting.rendering import write_page
from intentinf.reporting.spreadsheet import write_csv
from intentinf.reporting.terminal import print_table, say

# Each score's heading and format. {} is the sequences that it is of.
SCORES = {
    "validation_score": ("validation score", ".3f"),
    "accuracy": ("{} accuracy", ".1%"),
    "log_loss": ("{} log loss", ".3f"),
    "calibration_error": ("calibration error", ".3f"),
    "next_action_accuracy": ("next-action accuracy", ".1%"),
    "best_baseline_log_loss": ("best baseline's log loss", ".3f"),
}
BEST, CLOSE, WORSE = "best", "too close to call", "worse"
UNMATCHED, UNSCORED = "scored on other sequences", "no validation score"
_GAP = ["behind_leader", "behind_leader_low", "behind_leader_high"]


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    overrides: Mapping[str, str]  # the swept keys' values
    metrics: Mapping[str, Any]
    folder: Path
    data_set: str = ""  # its name
    content: str = ""  # the same where the sequences and their labels are
    validation: pd.DataFrame | None = None  # `sequence_id`, `person` and `log_loss`


def write_comparison(variants: Sequence[Entry], folder: Path) -> None:
    table = rank(variants)
    write_csv(table, folder / "comparison.csv")
    brief = table[["variant", "validation_score", *_GAP, "verdict", "accuracy", "log_loss"]]
    write_latex(brief, folder / "comparison.tex", simulated=bool(table["simulated"].any()))
    is_folded = all(variant.metrics.get("cross_validated") for variant in variants)
    scored_on = "held-out" if is_folded else "test"
    headings = {score: look[0].format(scored_on) for score, look in SCORES.items()}
    rows = [row | {"shown": _shown(row)} for row in table.to_dict("records")]

    say("\nVariants, ranked by validation score (held-out log loss; lower is better)", "bold")
    columns = ["rank", "variant", "verdict", "validation_score", "accuracy"]
    print_table(
        [headings.get(column, column.replace("_", " ")) for column in columns],
        ([row["shown"][column] for column in columns] for row in rows),
        labels=3,
    )
    if table["simulated"].any():
        say("* simulated data")
    write_page(
        "comparison.html",
        folder / "comparison.html",
        rows=rows,
        scores={score: title for score, title in headings.items() if table[score].notna().any()},
        reports={
            name: [(member.overrides.get("seed"), member.folder.name) for member in members]
            for name, members in _fold(variants).items()
        },
        svg=_figure(variants, list(table["variant"]), scored_on),
        n_runs=len(variants),
        data_sets=list(table["data"].unique()),
        scored_on=scored_on,
    )


def rank(variants: Sequence[Entry]) -> pd.DataFrame:
    """A row for each variant. Those that were validated on the same sequences share a ranking."""
    rankings: dict[Any, list[dict[str, Any]]] = {}
    for name, members in _fold(variants).items():
        scores = pd.DataFrame([_scores(member.metrics) for member in members], dtype=float)
        row = {"variant": name, "data": members[0].data_set, "seeds": len(members)}
        for score in SCORES:
            row |= {score: scores[score].mean(), f"{score}_sd": scores[score].std()}
        flagged = (member.metrics.get("convergence", {}).get("flagged", 0) for member in members)
        row |= {"flagged": sum(flagged), "simulated": bool(members[0].metrics.get("simulated"))}
        losses = _losses(members)
        key = None if losses is None else (members[0].content, tuple(losses.index))
        rankings.setdefault(key, []).append(row | {"losses": losses})
    unscored = [row | {"verdict": UNSCORED} for row in rankings.pop(None, [])]
    rows = [row for ranking in rankings.values() for row in _ranked(ranking)]
    table = pd.DataFrame([*rows, *unscored]).drop(columns="losses")
    first = ["rank", "variant", "data", "verdict"]
    table = table.reindex(columns=list(dict.fromkeys([*first, *table.columns, *_GAP])))
    return table.astype({"rank": "Int64"} | dict.fromkeys(_GAP, float))


def _ranked(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    leader, *others = rows = sorted(rows, key=lambda row: row["validation_score"])
    if not others:
        return [leader | {"verdict": UNMATCHED}]
    best, people = (leader["losses"][name].to_numpy() for name in ("log_loss", "person"))
    for row in others:
        gap = paired_difference(row["losses"]["log_loss"].to_numpy(), best, people.astype(int))
        row |= dict(zip(_GAP, gap, strict=True)) | {"verdict": WORSE if gap.sign > 0 else CLOSE}
    leader["verdict"] = BEST if all(row["verdict"] == WORSE for row in others) else CLOSE
    places = pd.Series([row["validation_score"] for row in rows]).rank(method="min")
    return [row | {"rank": place} for row, place in zip(rows, places, strict=True)]


def _losses(members: Sequence[Entry]) -> pd.DataFrame | None:
    """By sequence, its person and its mean loss over the seeds that held it out."""
    parts = [member.validation for member in members if member.validation is not None]
    if len(parts) < len(members):
        return None
    return pd.concat(parts).groupby("sequence_id").agg({"person": "first", "log_loss": "mean"})


def _fold(variants: Sequence[Entry]) -> dict[str, list[Entry]]:
    folded: dict[str, list[Entry]] = {}
    for variant in variants:
        label = " ".join(f"{k}={value}" for k, value in variant.overrides.items() if k != "seed")
        folded.setdefault(label or "all seeds", []).append(variant)
    return folded


def _scores(metrics: Mapping[str, Any]) -> dict[str, float | None]:
    baselines = [one["overall"]["log_loss"] for one in metrics.get("baselines", {}).values()]
    found = {
        **metrics,
        **metrics.get("overall", {}),
        "best_baseline_log_loss": min(baselines, default=None),
    }
    return {score: found.get(score) for score in SCORES}


def _shown(row: Mapping[Any, Any]) -> dict[str, str]:
    cells = {
        score: " ± ".join(format(n, look) for n in (row[score], row[f"{score}_sd"]) if pd.notna(n))
        for score, (_, look) in SCORES.items()
    }
    mean, low, high = (row[name] for name in _GAP)
    interval = "" if pd.isna(low) else f" ({low:+.3f} to {high:+.3f})"
    cells["behind_leader"] = "" if pd.isna(mean) else f"{mean:+.3f}{interval}"
    cells["rank"] = "" if pd.isna(row["rank"]) else str(row["rank"])
    cells |= {"variant": row["variant"] + " *" * row["simulated"], "verdict": row["verdict"]}
    return {name: cell or "–" for name, cell in cells.items()}


def _figure(variants: Sequence[Entry], ranked: list[str], scored_on: str) -> bytes | None:
    folded, curves = _fold(variants), {}
    for name in ranked:
        if rows := [row for one in folded[name] for row in one.metrics.get("by_fraction", [])]:
            curves[name] = pd.DataFrame(rows).groupby("fraction").mean().reset_index()
    if not curves:
        return None
    with style.house_style(curves):
        return style.svg(score_figures.curves_by_fraction(curves, f"{scored_on} "))
