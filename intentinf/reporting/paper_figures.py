"""The paper's figures: shares per user (3 to 5), by fraction (6, 7 and 9), telling actions (8)."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from intentinf.reporting import style
from intentinf.reporting.findings import percent
from intentinf.reporting.shares import SplitShares, strongest_rival
from intentinf.reporting.style import Drawing

MOST_PANELS = 24
MOST_USERS = 100
MOST_NAMED_USERS = 30
MOST_POINTS_PER_PANEL = 300
MOST_ACTIONS = 24
MOST_SPLITS_SIDE_BY_SIDE = 5
_ROLES = ("true intention", "strongest rival")


def shares_by_user(shares: SplitShares, suffix: str, *, appendix: bool) -> Drawing | None:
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
    ticks = [style.short(user, 14) for user in shares.users[wanted]] if named else [""]
    below = 0.25 + 0.06 * max(map(style.cell_len, ticks))
    figure, panels = style.panels(
        len(groups), columns, 1.35, top=style.legend_height(len(keys)), below=below, gap=0.2
    )
    true, rival = shares.final(shares.labels), shares.final(shares.rivals)
    for axes, rows in zip(panels, groups.values(), strict=True):
        if named:
            rows = rows[np.argsort(shares.users[rows], kind="stable")]
            names = [style.short(user, 14) for user in shares.users[rows]]
            axes.set_xticks(range(len(rows)), names, rotation=45, ha="right", size=8)
            axes.tick_params("x", length=0, pad=2)
        else:
            ranked = rows[np.argsort(rival[rows, 0] - true[rows, 0], kind="stable")]
            rows = ranked[np.unique(np.linspace(0, len(rows) - 1, MOST_USERS).round().astype(int))]
            axes.set_xticks([])
        series = shares.share[rows, -1].swapaxes(0, 1) if every else [true[rows], rival[rows]]
        for place, values in enumerate(series):
            x = np.arange(len(rows)) + 0.7 * ((place + 0.5) / len(keys) - 0.5)
            _intervals(axes, x, values, place, size=4 if widest <= 50 else 2.5)
        axes.set_xlim(-0.6, len(rows) - 0.4)
    _label_panels(panels, [shares.intentions[label] for label in groups], columns)
    style.key(figure, keys)

    who = "user" if (shares.sequences["user"] != "").any() else "sequence"
    caption = (
        f"Mean share and 90% interval after {percent(shares.fractions[-1])} of the actions, with a "
        "panel for each true intention."
    )
    if not named:
        caption += " Sequences run from the clearest to the most mistaken."
    if largest > MOST_USERS:
        caption += f" A panel shows {MOST_USERS} of up to {largest:,}, evenly spaced in that order."
    title = "Shares in each user's other sequences" if appendix else f"Shares per {who}"
    name = "shares_other_sequences" if appendix else "shares_by_user"
    return Drawing(f"{name}_{suffix}", title, caption + _left_out(shares), figure)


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
            axes.plot(x, curve[:, 0], lw=2 if is_true else 1, ms=3, **style.look(place))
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


def telling_actions(counts: pd.DataFrame) -> Drawing | None:
    """`counts` is the table of `data.description.telling_actions`."""
    if counts.empty:
        return None
    candidates = counts.drop_duplicates("action")
    turn = candidates.groupby("tells", sort=False).cumcount()
    chosen = candidates.loc[turn.nsmallest(MOST_ACTIONS).index].sort_index()
    counts = counts[counts["intention"] != ""]
    keys = tuple(counts["intention"].unique())
    if len(keys) <= len(style.COLOURS):
        series = counts["intention"]
    else:
        keys = ("the intention that it tells", "all other intentions")
        series = pd.Series(np.where(counts["intention"] == counts["tells"], *keys), counts.index)
    totals = counts.groupby(["split", "action", series.rename("series")])[
        ["count", "sequences"]
    ].sum()
    rates = totals["count"] / totals["sequences"]

    splits = counts["split"].unique()[:MOST_SPLITS_SIDE_BY_SIDE]
    names = [
        f"{style.short(action, 30)} ({style.short(tells, 20)})"
        for action, tells in zip(chosen["action"], chosen["tells"], strict=True)
    ]
    left, top = 0.3 + 0.072 * max(map(style.cell_len, names)), style.legend_height(len(keys))
    height = len(names) * max(0.2, 0.055 * len(keys))
    figure, panels = style.panels(len(splits), len(splits), height, top=top, left=left, gap=0.3)
    rows, longest = np.arange(len(names)), rates.loc[:, list(chosen["action"])].max()
    for axes, split in zip(panels, splits, strict=True):
        table = rates[split].unstack().reindex(index=chosen["action"], columns=keys)
        for place, key in enumerate(keys):
            y = rows + 0.7 * ((place + 0.5) / len(keys) - 0.5)
            axes.hlines(y, 0, table[key].fillna(0), color=style.COLOURS[place], lw=1.2)
            axes.plot(table[key], y, ls="", clip_on=False, **style.look(place))
        axes.set(title=style.short(split, 16), xlabel="times per sequence")
        axes.set(xlim=(0, 1.05 * longest), ylim=(len(rows) - 0.5, -0.5), yticks=[])
        axes.locator_params("x", nbins=3)
        axes.grid(axis="x")
    panels[0].set_yticks(rows, names)
    panels[0].grid(False, axis="y")
    style.key(figure, keys)
    caption = (
        "How often each split's sequences take the actions that best tell an intention (in "
        "brackets) in training. Where a test split differs from training, expect mistakes."
    )
    if len(chosen) < len(candidates):
        caption += f" {len(chosen)} of {len(candidates)} such actions are drawn."
    if len(splits) < counts["split"].nunique():
        caption += f" Only the first {len(splits)} splits are drawn."
    return Drawing("telling_actions", "Telling actions", caption, figure, names_actions=True)


def _intervals(axes: Axes, x: np.ndarray, values: np.ndarray, place: int, size: float) -> None:
    # One line with gaps draws, and is stored, far more cheaply than an error bar for each point.
    ends = np.column_stack([values[:, 1:], np.full(len(x), np.nan)])
    axes.plot(np.repeat(x, 3), ends.ravel(), color=style.COLOURS[place], lw=size / 3.5, alpha=0.6)
    axes.plot(x, values[:, 0], ls="", ms=size, **style.look(place))


def _label_panels(panels: list[Axes], titles: list[str], columns: int) -> None:
    """One scale for all, which stops short of 1 where many intentions keep every share small."""
    highest = max(axes.dataLim.y1 for axes in panels)
    top = next((top for top in (0.1, 0.2, 0.4, 0.6) if 1.15 * highest < top), 1)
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
