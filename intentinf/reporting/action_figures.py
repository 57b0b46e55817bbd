"""The paper's figure 8: how often each split has the actions that tell the intentions apart."""

import numpy as np
import pandas as pd

from intentinf.reporting import style
from intentinf.reporting.style import Drawing

MOST_ACTIONS = 24
MOST_SPLITS = 5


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

    splits = counts["split"].unique()[:MOST_SPLITS]
    names = [
        f"{style.short(action, 30)} ({style.short(tells, 20)})"
        for action, tells in zip(chosen["action"], chosen["tells"], strict=True)
    ]
    left, top = 0.3 + 0.076 * max(map(style.cell_len, names)), style.legend_height(len(keys))
    height = len(names) * 0.1 * (1 + len(keys) ** 0.75)
    figure, panels = style.panels(len(splits), len(splits), height, top=top, left=left, gap=0.3)
    rows, longest = np.arange(len(names)), rates.loc[:, list(chosen["action"])].max()
    for axes, split in zip(panels, splits, strict=True):
        table = rates[split].unstack().reindex(index=chosen["action"], columns=keys)
        for place, key in enumerate(keys):
            y = rows + style.offset(place, len(keys))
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
