"""A run's figures and tables, each made once for the page, the files and W&B."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from intentinf.atomic import atomic
from intentinf.data.description import split_counts, telling_actions
from intentinf.reporting import (
    action_figures,
    diagnostic_figures,
    score_figures,
    share_figures,
    style,
)
from intentinf.reporting.results import Results
from intentinf.reporting.shares import SplitShares
from intentinf.reporting.spreadsheet import write_csv

MOST_SPLITS_DRAWN = 4
# Without a date, the same results give the same bytes.
_METADATA: dict[str, dict[str, None]] = {"png": {}, "pdf": {"CreationDate": None}}


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    svg: bytes
    png: Path | None
    names_actions: bool


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    frame: pd.DataFrame
    names_actions: bool = False


@dataclass(frozen=True)
class Exhibits:
    charts: list[Chart]
    tables: list[Table]
    splits: dict[str, str]  # each test split, by the suffix that its exhibits' names end in


def make_exhibits(results: Results, folder: Path | None) -> Exhibits:
    """With a folder, also write its figures/ and tables/."""
    splits = _by_suffix(SplitShares.of(results))
    tables = list(_tables(results, splits))
    telling = next((table.frame for table in tables if table.name == "telling_actions"), None)
    labels = [
        *results.evidence.intentions,
        *results.evidence.sequences[["sequence_id", "user", "split"]].to_numpy().ravel(),
        *(() if telling is None else telling["action"].unique()),
    ]
    with style.house_style(labels):
        drawings = filter(None, _drawings(results, splits, telling))
        charts = [_render(one, folder, results.evidence.simulated) for one in drawings]
    if folder is not None:
        for table in tables:
            write_csv(table.frame, folder / "tables" / f"{table.name}.csv")
    return Exhibits(charts, tables, {suffix: shares.split for suffix, shares in splits.items()})


def _by_suffix(splits: list[SplitShares]) -> dict[str, SplitShares]:
    """A split's name is the user's text, so only its plain letters reach a file name."""
    named: dict[str, SplitShares] = {}
    for number, shares in enumerate(splits, 1):
        suffix = "_".join(re.findall("[a-z0-9]+", shares.split.lower()))[:40]
        named[suffix if suffix and suffix not in named else f"{suffix}-{number}"] = shares
    return named


def _tables(results: Results, splits: dict[str, SplitShares]) -> Iterator[Table]:
    metrics, corpus = results.metrics, results.corpus
    if metrics["n_scored"]:
        yield Table("scores_by_fraction", pd.DataFrame(metrics["by_fraction"]))
        names = metrics["intentions"]
        pairs = pd.MultiIndex.from_product([names, names], names=["true_intention", "answer"])
        counts = {key: np.ravel(rows) for key, rows in metrics["confusion"].items()}
        yield Table("confusion", pd.DataFrame(counts, pairs).reset_index())
    for suffix, shares in splits.items():
        yield Table(f"doubtful_cases_{suffix}", shares.doubtful_cases())
        yield Table(f"shares_by_fraction_{suffix}", shares.by_fraction())
    if corpus is not None and corpus.is_training.any():
        yield Table("split_counts", split_counts(corpus))
        yield Table("telling_actions", telling_actions(corpus), names_actions=True)


def _drawings(
    results: Results, splits: dict[str, SplitShares], telling: pd.DataFrame | None
) -> Iterator[style.Drawing | None]:
    if results.metrics["n_scored"]:
        yield score_figures.scores_by_fraction(results.metrics)
        yield score_figures.confusion(results.metrics)
        yield score_figures.reliability(results.metrics)
    for suffix, shares in list(splits.items())[:MOST_SPLITS_DRAWN]:
        yield share_figures.shares_by_fraction(shares, suffix)
        yield share_figures.shares_by_user(shares, suffix, appendix=False)
        yield share_figures.shares_by_user(shares, suffix, appendix=True)
    if telling is not None:
        yield action_figures.telling_actions(telling)
    yield diagnostic_figures.convergence(results.posteriors)
    yield diagnostic_figures.ranks(results.posteriors)
    yield diagnostic_figures.training_curves(results.curves)


def _render(drawing: style.Drawing, folder: Path | None, simulated: bool) -> Chart:
    if simulated:
        style.mark_simulated(drawing.figure)
    svg, png = style.svg(drawing.figure), None
    if folder is not None:
        png = folder / "figures" / f"{drawing.name}.png"
        for kind, metadata in _METADATA.items():
            with atomic(png.with_suffix(f".{kind}")) as draft:
                drawing.figure.savefig(draft, metadata=metadata)
    return Chart(drawing.name, drawing.title, drawing.caption, svg, png, drawing.names_actions)
