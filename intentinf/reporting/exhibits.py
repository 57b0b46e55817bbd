"""A run's figures and tables, each made once for the page, the files and W&B."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Text

from intentinf.atomic import atomic
from intentinf.reporting import (
    diagnostic_figures,
    score_figures,
    score_tables,
    share_figures,
    style,
)
from intentinf.reporting.description import split_counts, telling_actions
from intentinf.reporting.latex import write_latex
from intentinf.reporting.results import Results
from intentinf.reporting.shares import SplitShares
from intentinf.reporting.spreadsheet import write_csv

MOST_SPLITS_DRAWN = 4


@dataclass(frozen=True, repr=False)
class Chart:
    name: str
    title: str
    caption: str
    svg: bytes
    png: bytes | None
    is_private: bool
    figure: Figure

    def _repr_svg_(self) -> str:
        return self.svg.decode()

    def save(self, path: str | Path) -> None:
        """In the format that the suffix names, such as .pdf."""
        with style.house_style(text.get_text() for text in self.figure.findobj(Text)):
            self.figure.savefig(Path(path).expanduser())


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    frame: pd.DataFrame
    is_private: bool = False


@dataclass(frozen=True)
class Exhibits:
    charts: list[Chart]
    tables: list[Table]
    splits: dict[str, str]  # each test split, by the suffix that its exhibits' names end in
    groups: dict[str, str]  # and so each column of `group_by`


def make_exhibits(results: Results, folder: Path | None) -> Exhibits:
    """With a folder, also write its figures/ and tables/."""
    splits, groups = _splits(results), _by_suffix(results.metrics.get("by_group", {}))
    tables = [*_tables(results, splits), *_group_tables(results.metrics, groups)]
    telling = next((table.frame for table in tables if table.name == "telling_actions"), None)
    actions = () if telling is None else telling["action"].unique()
    with style.house_style([*_labels(results), *actions]):
        drawings = [*filter(None, _drawings(results, splits, telling))] + [
            score_figures.groups_by_fraction(column, suffix, results.metrics["by_group"][column])
            for suffix, column in groups.items()
        ]
        charts = [_render(one, folder, results.evidence.simulated) for one in drawings]
    if folder is not None:
        for table in tables:
            path = folder / "tables" / table.name
            write_csv(table.frame, path.with_suffix(".csv"))
            write_latex(table.frame, path.with_suffix(".tex"), simulated=results.evidence.simulated)
    return Exhibits(charts, tables, {key: shares.split for key, shares in splits.items()}, groups)


def with_ids_of(results: Results, exhibits: Exhibits) -> Exhibits:
    """The exhibits, of which those that name users or sequences are made anew from `results`."""
    splits = _splits(results)
    frames = {table.name: table.frame for table in _tables_with_ids(results, splits)}
    pngs = {}
    if any(chart.png for chart in exhibits.charts):
        with style.house_style(_labels(results)):
            for drawing in filter(None, _drawings_with_ids(results, splits)):
                pngs[drawing.name] = _png(_marked(drawing, results.evidence.simulated))
    return Exhibits(
        [replace(chart, png=pngs.get(chart.name, chart.png)) for chart in exhibits.charts],
        [replace(table, frame=frames.get(table.name, table.frame)) for table in exhibits.tables],
        exhibits.splits,
        exhibits.groups,
    )


def _labels(results: Results) -> list[str]:
    shown = results.evidence.table[["sequence_id", "user", "split"]]
    groups = results.metrics.get("by_group", {})
    others = [*groups, *(name for parts in groups.values() for name in parts)]
    if pooled := results.posteriors.pooled:
        others += [pooled.column, *pooled.cells["group"]]
    return [*results.evidence.intentions, *others, *shown.to_numpy().ravel()]


def _splits(results: Results) -> dict[str, SplitShares]:
    by_name = {shares.split: shares for shares in SplitShares.of(results)}
    return {suffix: by_name[name] for suffix, name in _by_suffix(by_name).items()}


def _by_suffix(names: Iterable[str]) -> dict[str, str]:
    """These are the user's text, so only their plain letters reach a file name."""
    named: dict[str, str] = {}
    for number, name in enumerate(names, 1):
        suffix = "_".join(re.findall("[a-z0-9]+", name.lower()))[:40]
        named[suffix if suffix and suffix not in named else f"{suffix}-{number}"] = name
    return named


def _tables(results: Results, splits: dict[str, SplitShares]) -> Iterator[Table]:
    metrics, sequences = results.metrics, results.sequences
    if metrics["n_scored"]:
        yield Table("scores", score_tables.methods(metrics))
        yield Table("scores_by_fraction", pd.DataFrame(metrics["by_fraction"]))
        names = metrics["intentions"]
        pairs = pd.MultiIndex.from_product([names, names], names=["true_intention", "answer"])
        counts = {key: np.ravel(rows) for key, rows in metrics["confusion"].items()}
        yield Table("confusion", pd.DataFrame(counts, pairs).reset_index())
    yield from _tables_with_ids(results, splits)
    for suffix, shares in splits.items():
        yield Table(f"shares_by_fraction_{suffix}", shares.by_fraction())
    if sequences is not None and sequences.is_training.any():
        yield Table("split_counts", split_counts(sequences))
        yield Table("telling_actions", telling_actions(sequences), is_private=True)


def _group_tables(metrics: dict[str, Any], groups: dict[str, str]) -> Iterator[Table]:
    for suffix, column in groups.items():
        parts, pairs = metrics["by_group"][column], metrics["group_differences"][column]
        yield Table(f"groups_{suffix}", score_tables.groups(parts), is_private=True)
        if pairs:
            yield Table(f"differences_{suffix}", score_tables.differences(pairs), is_private=True)


def _tables_with_ids(results: Results, splits: dict[str, SplitShares]) -> Iterator[Table]:
    pooled = results.posteriors.pooled
    if pooled and (shares_of_cells := score_tables.pooled_shares(pooled)) is not None:
        yield Table("pooled_shares", shares_of_cells, is_private=pooled.column != "user")
    for suffix, shares in splits.items():
        yield Table(f"doubtful_cases_{suffix}", shares.doubtful_cases())


def _drawings(
    results: Results, splits: dict[str, SplitShares], telling: pd.DataFrame | None
) -> Iterator[style.Drawing | None]:
    if results.metrics["n_scored"]:
        yield score_figures.scores_by_fraction(results.metrics)
        yield score_figures.confusion(results.metrics)
        yield score_figures.reliability(results.metrics)
    for suffix, shares in list(splits.items())[:MOST_SPLITS_DRAWN]:
        yield share_figures.shares_by_fraction(shares, suffix)
    yield from _drawings_with_ids(results, splits)
    if telling is not None:
        yield diagnostic_figures.telling_actions(telling)
    yield diagnostic_figures.convergence(results.posteriors)
    yield diagnostic_figures.training_curves(results.curves)


def _drawings_with_ids(
    results: Results, splits: dict[str, SplitShares]
) -> Iterator[style.Drawing | None]:
    for suffix, shares in list(splits.items())[:MOST_SPLITS_DRAWN]:
        yield share_figures.shares_by_user(shares, suffix, appendix=False)
        yield share_figures.shares_by_user(shares, suffix, appendix=True)
    yield diagnostic_figures.ranks(results.posteriors)
    if results.posteriors.pooled:
        yield share_figures.pooled_shares(results.posteriors.pooled)


def _render(drawing: style.Drawing, folder: Path | None, simulated: bool) -> Chart:
    figure = _marked(drawing, simulated)
    svg, png = style.svg(figure), None
    if folder is not None:
        with atomic(folder / "figures" / f"{drawing.name}.png") as draft:
            draft.write_bytes(png := _png(figure))
        with atomic(folder / "figures" / f"{drawing.name}.pdf") as draft:
            # Without a date, the same results give the same bytes.
            figure.savefig(draft, metadata={"CreationDate": None})
    return Chart(drawing.name, drawing.title, drawing.caption, svg, png, drawing.is_private, figure)


def _marked(drawing: style.Drawing, simulated: bool) -> Figure:
    if simulated:
        style.mark(drawing.figure, "simulated data", "right")
    return drawing.figure


def _png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png")
    return content.getvalue()
