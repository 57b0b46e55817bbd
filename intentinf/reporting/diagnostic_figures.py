"""Figures that help to find a fault: in the sampling, in the training or in the splits."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from intentinf.bayes.posteriors import Posteriors
from intentinf.reporting import style
from intentinf.reporting.cards import percent
from intentinf.reporting.style import Drawing

MOST_CURVES = 24
MOST_ACTIONS = 24
MOST_SPLITS = 5


def convergence(posteriors: Posteriors) -> Drawing | None:
    if not np.isfinite(posteriors.rhat).any():
        return None
    checks = {
        "R-hat": posteriors.rhat,
        "Bulk ESS": posteriors.ess_bulk,
        "Tail ESS": posteriors.ess_tail,
    }
    figure, panels = style.panels(3, 3, 1.5, below=0.45)
    for axes, (title, values) in zip(panels, checks.items(), strict=True):
        axes.stairs(*np.histogram(values[np.isfinite(values)], 30), fill=True, color=style.BLUE)
        axes.set_title(title)
        axes.locator_params(nbins=4)
        axes.ticklabel_format(useOffset=False)
    panels[0].set_ylabel("count")
    caption = (
        "Over every sequence, fraction and intention. Chains that agree have a rank-normalised "
        "R-hat below 1.01, and an effective sample size (ESS) of 400 or more is enough."
    )
    return Drawing("convergence", "R-hat and effective sample size", caption, figure)


def suspects(posteriors: Posteriors) -> pd.DataFrame:
    """The worst posteriors, each at its share with the highest R-hat."""
    evidence, rows = posteriors.evidence, []
    for sequence, fraction, _ in posteriors.suspects:
        at = sequence, fraction, posteriors.rhat[sequence, fraction].argmax()
        ess = min(posteriors.ess_bulk[at], posteriors.ess_tail[at])
        names = evidence.table["sequence_id"].iloc[sequence], evidence.intentions[at[2]]
        rows.append((*names, posteriors.fractions[fraction], posteriors.rhat[at], ess))
    return pd.DataFrame(rows, columns=["sequence_id", "intention", "fraction", "rhat", "ess"])


def ranks(posteriors: Posteriors) -> Drawing | None:
    if not posteriors.suspects:
        return None
    figure, panels = style.panels(len(posteriors.suspects), 3, 1.5)
    named = suspects(posteriors).itertuples(index=False)
    for axes, (*_, counts), (sequence, intention, fraction, *_) in zip(
        panels, posteriors.suspects, named, strict=True
    ):
        edges, chains = np.linspace(0, 1, counts.shape[1] + 1), np.arange(len(counts))
        for chain, heights in enumerate(counts / counts.mean() * 0.55):
            axes.stairs(chain + heights, edges, baseline=chain, fill=True, color=style.BLUE)
        axes.hlines(chains + 0.55, 0, 1, color=style.INK, lw=0.6, ls="--")
        title = f"{style.short(sequence, 14)} at {percent(fraction)}: {style.short(intention, 14)}"
        axes.set(title=title, xticks=[], xlabel="rank among all draws")
        axes.set_yticks(chains + 0.3, [str(chain + 1) for chain in chains])
        axes.grid(False)
    panels[0].set_ylabel("chain")
    caption = "Chains that mix well fill every rank up to the dashed line."
    return Drawing("ranks", "Rank plots of the worst posteriors", caption, figure)


def training_curves(curves: Mapping[str, Sequence[dict[str, float]]]) -> Drawing | None:
    names = [name for name, curve in curves.items() if curve]
    if not names:
        return None
    shown = names[:MOST_CURVES]
    columns = 3 if len(shown) in (1, 2, 3, 5, 6, 9) else 4
    figure, panels = style.panels(len(shown), columns, 1.25, top=style.legend_height(2), gap=0.5)
    for axes, name in zip(panels, shown, strict=True):
        table = pd.DataFrame(curves[name], columns=["epoch", "train_loss", "val_loss"], dtype=float)
        for place, loss in enumerate(("train_loss", "val_loss")):
            axes.plot(table["epoch"], table[loss], markevery=[-1], **style.look(place))
        axes.set_title(style.short(name, 100 // columns))
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True, min_n_ticks=1))
        axes.locator_params("y", nbins=3)
    for axes in panels[-columns:]:
        axes.set_xlabel("epoch")
    validated = any(curves[name][-1].get("val_loss") is not None for name in shown)
    style.key(figure, ["training loss", "validation loss"][: 1 + validated])
    caption = "Each network's loss while it trained."
    if len(shown) < len(names):
        caption += f" Only the first {len(shown)} of {len(names)} are drawn."
    return Drawing("training_curves", "Training curves", caption, figure)


def telling_actions(counts: pd.DataFrame) -> Drawing | None:
    """The paper's figure 8, from the table of `description.telling_actions`."""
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
    return Drawing("telling_actions", "Telling actions", caption, figure, is_private=True)
