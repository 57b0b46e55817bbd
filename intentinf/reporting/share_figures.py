"""The paper's figures of shares: per user (3 to 5), and by fraction (6, 7 and 9)."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from intentinf.bayes.pooled import PooledShares
from intentinf.reporting import style
from intentinf.reporting.cards import percent
from intentinf.reporting.shares import SplitShares, strongest_rival
from intentinf.reporting.style import Drawing

MOST_PANELS = 24
MOST_USERS = 100
MOST_NAMED_USERS = 30
MOST_POINTS_PER_PANEL = 300
_ROLES = ("true intention", "strongest rival")


def shares_by_user(
    shares: SplitShares, suffix: str, *, appendix: bool, who: str = ""
) -> Drawing | None:
    """Each user's first sequence of each intention or, for the appendix, all their others."""
    wanted = shares.is_first != appendix
    groups = {
        label: rows
        for label in shares.hardest(MOST_PANELS)
        if len(rows := np.flatnonzero(wanted & (shares.labels == label)))
    }
    if not groups:
        return None
    largest = max(map(len, groups.values()))
    widest, n_intentions = min(largest, MOST_USERS), len(shares.intentions)
    named = largest <= MOST_NAMED_USERS
    every = n_intentions <= len(style.COLOURS) and widest * n_intentions <= MOST_POINTS_PER_PANEL
    keys = shares.intentions if every else _ROLES
    columns = min(len(groups), int(np.clip(150 // (widest * (len(keys) + 1)), 1, 4)))
    who = who or ("user" if (shares.table["user"] != "").any() else "sequence")
    letters = max(style.cell_len(style.short(user, 14)) for user in shares.users[wanted]) * named
    slanted = (letters + 1) * widest * columns > 130
    below, top = 0.55 + 0.05 * letters * slanted, style.legend_height(len(keys))
    figure, panels = style.panels(len(groups), columns, 1.3, top=top, below=below, gap=0.2)
    true, rival = shares.final(shares.labels), shares.final(shares.rivals)
    for axes, rows in zip(panels, groups.values(), strict=True):
        if named:
            rows = rows[np.argsort(shares.users[rows], kind="stable")]
            _name_users(axes, shares.users[rows], slanted)
        else:
            ranked = rows[np.argsort(rival[rows, 0] - true[rows, 0], kind="stable")]
            rows = ranked[np.unique(np.linspace(0, len(rows) - 1, MOST_USERS).round().astype(int))]
            axes.set_xticks([])
        series = shares.share[rows, -1].swapaxes(0, 1) if every else [true[rows], rival[rows]]
        for place, values in enumerate(series):
            x = np.arange(len(rows)) + style.offset(place, len(keys))
            _intervals(axes, x, values, place, size=4 if widest <= 50 else 2.5)
        axes.set_xlim(-0.6, len(rows) - 0.4)
    for axes in panels[-columns:]:
        axes.set_xlabel(who if named else f"{who}s, from the clearest to the most mistaken")
    _label_panels(panels, [shares.intentions[label] for label in groups], columns)
    style.key(figure, keys)

    caption = (
        f"Mean share and 90% interval after {percent(shares.fractions[-1])} of the actions, with a "
        "panel for each true intention."
    )
    if largest > MOST_USERS:
        caption += f" A panel shows {MOST_USERS} of up to {largest:,}, evenly spaced by rank."
    title = "Shares in each user's other sequences" if appendix else f"Shares per {who}"
    name = "shares_other_sequences" if appendix else "shares_by_user"
    return Drawing(f"{name}_{suffix}", title, caption + _left_out(shares), figure)


def pooled_shares(pooled: PooledShares) -> Drawing | None:
    """The figure per user, with a cell in the place of a sequence."""
    if (share := pooled.group_share) is None:
        return None
    table = pooled.cells.assign(user=pooled.cells["group"], sequence_id="")
    labels = pd.Index(pooled.intentions).get_indexer(pd.Index(table["true_intention"]))
    fractions = pooled.parameters["fraction"].unique()
    cells = SplitShares("", pooled.intentions, fractions, table, labels, share, share[:, -1, :, 0])
    drawing = shares_by_user(cells, "", appendix=False, who=style.short(pooled.column))
    assert drawing is not None
    style.mark(drawing.figure, "uses the labels", "left")
    title = f"Shares per {pooled.column}, from all sequences together"
    return replace(drawing, name="pooled_shares", title=title, is_private=pooled.column != "user")


def shares_by_fraction(shares: SplitShares, suffix: str) -> Drawing:
    labels, x = shares.hardest(MOST_PANELS), shares.fractions
    every = len(shares.intentions) <= len(style.COLOURS)
    keys = shares.intentions if every else _ROLES
    columns = min(len(labels), 3 if len(labels) in (5, 6, 9) else 4)
    figure, panels = style.panels(
        len(labels),
        columns,
        1.9 if columns < 4 else 1.45,
        top=style.legend_height(len(keys)),
        gap=0.3,
    )
    for index, (axes, label) in enumerate(zip(panels, labels, strict=True)):
        curves = shares.over_users[label].swapaxes(0, 1)
        if not every:
            rival = strongest_rival(curves[None, :, :, 0].mean(axis=2), np.array([label]))[0]
            curves = curves[[label, rival]]
            name = style.short(shares.intentions[rival], 24)
            axes.text(
                0.03, 0.87, f"rival: {name}", color=style.ORANGE, size=8.5, transform=axes.transAxes
            )
        for place, curve in enumerate(curves):
            is_true = place == (label if every else 0)
            if len(x) == 1:
                _intervals(axes, x + 0.01 * (place - len(curves)), curve, place, size=4)
                continue
            colour, strength = style.COLOURS[place], 0.2 if is_true else 0.1
            axes.fill_between(x, curve[:, 1], curve[:, 2], color=colour, alpha=strength, lw=0)
            axes.plot(x, curve[:, 0], lw=1 + is_true, ms=3, zorder=2 + is_true, **style.look(place))
        style.percent_axis(axes.xaxis, (0, 0.5, 1))
        axes.set_xlim(-0.02, 1.06)
        if index >= len(labels) - columns:
            axes.set_xlabel("part of the sequence seen")
    _label_panels(panels, [shares.intentions[label] for label in labels], columns)
    style.key(figure, keys)
    caption = (
        "Mean share and the ends of its 90% interval, averaged within and then over users, with a "
        "panel for each true intention."
    )
    title = "Shares as actions arrive"
    return Drawing(f"shares_by_fraction_{suffix}", title, caption + _left_out(shares), figure)


def _name_users(axes: Axes, users: np.ndarray, slanted: bool) -> None:
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    names = [style.short(user, 14) for user in users]
    axes.set_xticks(range(len(names)), names, size=8, **(slant if slanted else {}))


def _intervals(axes: Axes, x: np.ndarray, values: np.ndarray, place: int, size: float) -> None:
    # One line with gaps draws, and is stored, far more cheaply than an error bar for each point.
    ends = np.column_stack([values[:, 1:], np.full(len(x), np.nan)])
    axes.plot(np.repeat(x, 3), ends.ravel(), color=style.COLOURS[place], lw=size / 3.5, alpha=0.6)
    axes.plot(x, values[:, 0], ls="", ms=size, **style.look(place))


def _label_panels(panels: list[Axes], titles: list[str], columns: int) -> None:
    """One scale for all, which stops short of 1 where many intentions keep every share small."""
    highest = max(axes.dataLim.y1 for axes in panels)
    top = next((top for top in (0.1, 0.2, 0.4, 0.6, 0.8) if 1.15 * highest < top), 1)
    ticks = [0, top / 2, top]
    for index, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        leftmost = index % columns == 0
        axes.set(title=style.short(title, 108 // columns), ylim=(0, top), ylabel="share" * leftmost)
        axes.set_yticks(ticks, [f"{tick:g}" * leftmost for tick in ticks])


def _left_out(shares: SplitShares) -> str:
    total = len(shares.over_users)
    if total <= MOST_PANELS:
        return ""
    return f" Only the {MOST_PANELS} hardest of {total} intentions are drawn."
