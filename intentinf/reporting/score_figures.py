"""Figures of how good the probabilities are."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from intentinf.reporting import style
from intentinf.reporting.cards import spoken
from intentinf.reporting.style import Drawing

MOST_CONFUSED = 24
MOST_GROUPS = 100
FEWEST_SEQUENCES_PER_STEP = 10


def scores_by_fraction(metrics: dict[str, Any]) -> Drawing:
    figure, (accuracy, loss, steps) = style.panels(3, 3, 2.3, top=style.legend_height(3))
    methods = {"intentinf": metrics, **metrics["baselines"]}
    enough = min(FEWEST_SEQUENCES_PER_STEP, metrics["n_scored"])
    for index, method in enumerate(methods.values()):
        look = style.look(index)
        look |= {"lw": 1.1, "ls": "--", "ms": 3} if index else {"lw": 2.2, "zorder": 3}
        by_fraction = pd.DataFrame(method["by_fraction"])
        by_step = pd.DataFrame([row for row in method["by_step"] if row["n"] >= enough])
        accuracy.plot(by_fraction["fraction"], by_fraction["accuracy"], **look)
        loss.plot(by_fraction["fraction"], by_fraction["log_loss"], **look)
        if not index:
            _band(accuracy, by_fraction, "fraction", look["color"])
            _band(steps, by_step, "n_observed", look["color"])
        every = max(1, len(by_step) // 10)
        steps.plot(by_step["n_observed"], by_step["accuracy"], markevery=every, **look)
    _over_fractions(accuracy, "Accuracy")
    _over_fractions(loss, "Log loss (lower is better)")
    steps.set(title="Accuracy by number of actions", xlabel="actions seen")
    steps.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    for axes in (accuracy, steps):
        style.percent_axis(axes.yaxis)
        axes.set_ylim(0, 1.04)
    loss.set_ylim(bottom=0)
    style.legend(figure, accuracy.lines, [spoken(name) for name in methods])
    caption = (
        "The band is a 90% interval of our accuracy. A fraction is rounded up to whole actions, "
        "which flatters short sequences, so the third panel counts actions instead. It stops where "
        f"fewer than {enough} sequences are that long."
    )
    return Drawing("scores_by_fraction", "Accuracy and log loss as actions arrive", caption, figure)


def confusion(metrics: dict[str, Any]) -> Drawing:
    counts = np.array(metrics["confusion"]["all_fractions"])
    totals = counts.sum(axis=1, keepdims=True)
    rates = counts / np.maximum(totals, 1)
    errors = rates - np.diag(np.diag(rates))
    shown = _most_confused(errors)
    names = [style.short(metrics["intentions"][i], 24) for i in shown]
    margin = 0.45 + 0.085 * max(map(style.cell_len, names))
    side = float(np.clip(0.36 * len(shown), 2.4, 7.4))
    figure, (axes,) = style.panels(
        1, 1, side, left=margin + 0.5, below=0.2 + 0.75 * margin, width=margin + side + 0.75
    )
    rates, errors = rates[np.ix_(shown, shown)], errors[np.ix_(shown, shown)]
    hits = np.ma.masked_equal(rates - errors, 0)
    axes.imshow(hits, cmap="Blues", vmin=0, vmax=1.35, interpolation="none")
    wrong = np.ma.masked_equal(errors, 0)
    axes.imshow(wrong, cmap="Oranges", norm=PowerNorm(0.5, 0, 1.2), interpolation="none")
    for row, column in np.argwhere(rates >= 0.005).tolist():
        dark = rates[row, column] > (0.75 if row == column else 0.5)
        text, colour = f"{100 * rates[row, column]:.0f}", "white" if dark else style.INK
        axes.text(column, row, text, ha="center", va="center_baseline", color=colour, size=8.5)
    places = np.arange(len(shown))
    axes.set_xticks(places, names, rotation=45, ha="right", rotation_mode="anchor")
    sizes = np.sum(metrics["confusion"]["last_fraction"], axis=1)[shown]
    axes.set_yticks(places, [f"{name} ({n:,.0f})" for name, n in zip(names, sizes, strict=True)])
    axes.set(xlabel="answer", ylabel="true intention")
    axes.grid(False)
    axes.hlines(places - 0.5, -0.5, len(shown) - 0.5, color=style.GRID, lw=0.6)
    axes.vlines(places + 0.5, -0.5, len(shown) - 0.5, color=style.GRID, lw=0.6)
    caption = (
        "How often each true intention gets each answer, in percent, over all fractions. Its "
        "number of sequences is in brackets."
    )
    if len(shown) < len(counts):
        caption += f" Only the {len(shown)} most confused of {len(counts)} intentions are drawn."
    if not totals[shown].all():
        caption += " An empty row has no sequence."
    return Drawing("confusion", "Confusion matrix", caption, figure)


def reliability(metrics: dict[str, Any]) -> Drawing:
    bins = pd.DataFrame(metrics["reliability"])
    figure, (axes,) = style.panels(1, 1, 3.1, left=0.75, width=4.3)
    axes.plot([0, 1], [0, 1], color=style.FAINT, ls="--", lw=1, zorder=1)
    sizes = 14 + 260 * bins["n"] / bins["n"].max()
    axes.scatter(bins["confidence"], bins["accuracy"], sizes, style.BLUE, alpha=0.85, clip_on=False)
    axes.set(xlabel="probability of the leading intention", ylabel="how often it was right")
    for axis in (axes.xaxis, axes.yaxis):
        style.percent_axis(axis)
    caption = (
        "Honest probabilities lie on the diagonal; below it the model is too sure. "
        "A dot's area grows with the number of answers in its bin, so small dots are noisy."
    )
    return Drawing("reliability", "Reliability", caption, figure)


def groups_by_fraction(column: str, suffix: str, parts: dict[str, Any]) -> Drawing:
    shown = list(parts)[:MOST_GROUPS]
    curves = {name or "(empty)": pd.DataFrame(parts[name]["by_fraction"]) for name in shown}
    caption = "Accuracy has a 90% band."
    if len(parts) > len(style.COLOURS):
        caption += f" Groups after the seventh are grey, and at most {MOST_GROUPS} are drawn."
    title, figure = f"Scores by {column} as actions arrive", curves_by_fraction(curves)
    return Drawing(f"groups_{suffix}", title, caption, figure, is_private=True)


def curves_by_fraction(curves: dict[str, pd.DataFrame], kind: str = "") -> Figure:
    """The first curves have a colour, a name and a band each; the others are grey."""
    named = list(curves)[: len(style.COLOURS)]
    figure, panels = style.panels(2, 2, 2.5, top=style.legend_height(len(named), columns=2))
    titles = {"accuracy": "accuracy", "log_loss": "log loss (lower is better)"}
    for axes, (score, title) in zip(panels, titles.items(), strict=True):
        for index, curve in enumerate(curves.values()):
            look = style.look(index) if index < len(named) else {"color": style.FAINT, "zorder": 1}
            axes.plot(curve["fraction"], curve[score], **look)
            if score == "accuracy" and index < len(named) and "accuracy_low" in curve:
                _band(axes, curve, "fraction", style.COLOURS[index])
        _over_fractions(axes, (kind + title).capitalize())
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    style.legend(figure, panels[0].lines[: len(named)], named, columns=2)
    return figure


def _band(axes: Axes, rows: pd.DataFrame, x: str, colour: str) -> None:
    ends = rows["accuracy_low"], rows["accuracy_high"]
    axes.fill_between(rows[x], *ends, color=colour, alpha=0.15, lw=0)


def _over_fractions(axes: Axes, title: str) -> None:
    axes.set(title=title, xlabel="part of the sequence seen", xlim=(0, 1.04))
    style.percent_axis(axes.xaxis)


def _most_confused(errors: np.ndarray) -> np.ndarray:
    """The intentions of the worst mistakes, so that both sides of each are drawn."""
    worst_cells = np.argsort(-errors, axis=None, kind="stable")
    intentions = pd.unique(np.column_stack(np.divmod(worst_cells, len(errors))).ravel())
    return np.sort(intentions[:MOST_CONFUSED])
