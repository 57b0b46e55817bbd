"""The short table that ends a run."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from intentinf.data.labels import counted
from intentinf.evaluation.scores import leaders
from intentinf.reporting.cards import convergence, copies, percent, spoken, unscored
from intentinf.reporting.results import Results

_MOST_ROWS = 12


def print_summary(results: Results, folder: Path) -> None:
    metrics = results.metrics
    simulated = " (simulated data)" * results.evidence.simulated
    size = f"{counted(metrics['n_sequences'], 'sequence')}, {len(metrics['intentions'])} intentions"
    say(f"\n{results.name}{simulated}: {size}", style="bold")
    if metrics["n_scored"]:
        _print_scores(results)
    else:
        _print_predictions(results)
    for note in filter(None, [copies(metrics), unscored(metrics), *metrics.get("notes", [])]):
        say(note)
    flagged = results.posteriors.flagged.any()
    say(f"Convergence: {convergence(results.posteriors).detail}", "yellow" if flagged else None)
    if pooled := metrics.get("pooled"):
        say(
            f"Pooled model (uses the labels): R-hat at most {pooled['max_rhat']:.4f}, "
            f"{counted(pooled['divergences'], 'divergence')}, {pooled['flagged']:,} of "
            f"{counted(pooled['parameters'], 'number')} flagged.",
            "yellow" if pooled["flagged"] or pooled["divergences"] else None,
        )
    say(f"Results: {folder}")
    say(f"Report:  {folder / 'report.html'}")


def say(line: str, style: str | None = None) -> None:
    """Print one unbroken line, so that a path can be copied."""
    text = "\n".join(map(printable, line.split("\n")))
    _console().print(text, style=style, soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> None:
    """The first `labels` columns are text, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    _console().print(table)


def printable(text: str) -> str:
    """Control characters would be commands to a terminal, and are not allowed in an SVG."""
    return text.translate(_CONTROLS)


_CONTROLS = dict.fromkeys([*range(32), *range(127, 160), 0xFFFE, 0xFFFF], " ")


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def _print_scores(results: Results) -> None:
    metrics = results.metrics
    rows = [(percent(row["fraction"]), row) for row in metrics["by_fraction"]]
    if len(rows) > _MOST_ROWS:
        rows = [rows[k] for k in np.linspace(0, len(rows) - 1, _MOST_ROWS).round().astype(int)]
    table = [["actions seen", "accuracy", "log loss", "top share right", "top share (ceiling)"]]
    for label, row in [*rows, ("mean", metrics["overall"])]:
        table.append([label, f"{row['accuracy']:.1%}", f"{row['log_loss']:.3f}"])
        if results.posteriors.has_shares:
            top = f"{row['top_share_mean']:.2f} ({row['top_share_ceiling']:.2f})"
            table[-1] += [f"{row['share_accuracy']:.1%}", top]
    print_table(table[0][: len(table[-1])], table[1:])
    for name, baseline in metrics["baselines"].items():
        theirs, gap = baseline["overall"], baseline["ours_minus_baseline"]["log_loss"]
        say(
            f"{spoken(name).capitalize()}: accuracy {theirs['accuracy']:.1%}, log loss "
            f"{theirs['log_loss']:.3f}; ours minus that {gap['mean']:+.3f} "
            f"({gap['low']:+.3f} to {gap['high']:+.3f})"
        )
    for name, scores in metrics.get("stream", {}).get("methods", {}).items():
        delay = f", {scores['delay']:.1f} actions after a change" if scores["delay"] else ""
        say(f"Uncut, {spoken(name)} is right at {scores['right']:.1%} of steps{delay}.")
    if len(metrics["by_split"]) > 1:
        for split, ours in metrics["by_split"].items():
            losses = {
                "ours": ours,
                **{n: b["by_split"][split] for n, b in metrics["baselines"].items()},
            }
            listed = (
                f"{spoken(n)} {each['overall']['log_loss']:.3f}" for n, each in losses.items()
            )
            say(f"Log loss on {split}: {', '.join(listed)}")


def _print_predictions(results: Results) -> None:
    votes = leaders(results.posteriors.probability[:, -1]).sum(axis=0)
    names = results.evidence.intentions
    order = np.argsort(-votes, kind="stable")[:_MOST_ROWS]
    rows = ([names[i], f"{round(votes[i], 1):,.10g}"] for i in order if votes[i])
    print_table(["commonest answers", "sequences"], rows)
