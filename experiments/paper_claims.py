"""The paper's claims about the share, measured on result folders: a row for each test split."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from experiments.real_logs import print_table
from intentinf.reporting.spreadsheet import read_csv

STATISTICS = ["share_mean", "share_q05", "share_q95"]


def rows(folder: Path) -> Iterator[list[str]]:
    table = read_csv(folder / "posteriors.csv")
    table = table.astype(dict.fromkeys(["fraction", *STATISTICS], float))
    metrics = json.loads((folder / "metrics.json").read_text(encoding="utf-8"))
    for split, part in table.groupby("split"):
        is_true = part["intention"] == part["true_intention"]
        cell = ["fraction", "true_intention", "sequence_id"]
        true = part[is_true].set_index(cell)[STATISTICS].sort_index()
        rivals = part[~is_true].groupby(cell)[STATISTICS].max()
        right = (true["share_mean"] > rivals["share_mean"]).groupby("fraction").mean()
        width = (true["share_q95"] - true["share_q05"]).groupby("fraction").mean()

        # The paper's curves: shares averaged over the sequences of each true intention.
        curves = part.groupby([*cell[:2], "intention"])[STATISTICS].mean()
        own = curves.index.get_level_values(1) == curves.index.get_level_values(2)
        best_other, curve = curves[~own].groupby(cell[:2]).max(), curves[own].droplevel(2)
        leads = curve["share_mean"] > best_other["share_mean"]
        clears = curve["share_q05"] > best_other["share_q95"]
        yield [
            f"{folder.name}, {split}" + (" (simulated)" if metrics["simulated"] else ""),
            *(f"{right[fraction]:.0%}" for fraction in (0.2, 1.0)),
            *(f"{each.sum()} of {len(each)}" for each in (leads[0.1], leads[0.2], clears[0.5])),
            f"{width[0.1]:.2f} → {width[1.0]:.2f}",
            str(curve["share_mean"][1.0].idxmin()),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    print_table(
        [
            *["Data", "Right at 20%", "Right at 100%", "Leads at 10%", "Leads at 20%"],
            *["Clears at 50%", "Interval width, 10% → 100%", "Least certain"],
        ],
        (row for folder in parser.parse_args().folders for row in rows(folder)),
    )


if __name__ == "__main__":
    main()
