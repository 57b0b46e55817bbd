"""report.html: one file that works offline, and reads from the answer down to the diagnostics."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from intentinf.reporting.cards import cards, confusions, convergence, unscored
from intentinf.reporting.diagnostic_figures import suspects
from intentinf.reporting.exhibits import Exhibits, make_exhibits
from intentinf.reporting.explorer import explorer_data
from intentinf.reporting.rendering import write_page
from intentinf.reporting.results import Results

MOST_ROWS = 100


def write_report(
    results: Results, folder: Path, save_figures: bool = True, name: str = "report.html"
) -> Exhibits:
    exhibits = make_exhibits(results, folder if save_figures else None)
    metrics = results.metrics
    write_page(
        "report.html",
        folder / name,
        title=_title(results),
        results=results,
        metrics=metrics,
        cards=cards(results),
        unscored=unscored(metrics),
        convergence=convergence(results.posteriors),
        confusions=confusions(metrics) if metrics["n_scored"] else [],
        charts={chart.name: chart for chart in exhibits.charts},
        tables={table.name: table.frame for table in exhibits.tables},
        splits=exhibits.splits,
        groups=exhibits.groups,
        pooled=results.posteriors.pooled,
        suspects=suspects(results.posteriors),
        flagged=_flagged(results),
        explorer=explorer_data(results),
        config=yaml.safe_dump(results.config, allow_unicode=True, sort_keys=False),
        saved=save_figures,
        most_rows=MOST_ROWS,
    )
    return exhibits


def _title(results: Results) -> str:
    """The data set's name, or the file's where it is the user's own log."""
    if results.sequences is None:
        return results.name
    path = results.config.get("dataset", {}).get("path")
    return (
        Path(path).name if path and results.sequences.name == "events" else results.sequences.name
    )


def _flagged(results: Results) -> pd.DataFrame:
    posteriors = results.posteriors
    rows, columns = cells = np.nonzero(posteriors.flagged)
    return pd.DataFrame(
        {
            "sequence_id": results.evidence.table["sequence_id"].to_numpy()[rows],
            "fraction": np.asarray(posteriors.fractions)[columns],
            "rhat": posteriors.rhat[cells].max(axis=1),
            "ess": np.minimum(posteriors.ess_bulk[cells], posteriors.ess_tail[cells]).min(axis=1),
            "divergences": posteriors.divergences[cells],
        }
    ).sort_values("rhat", ascending=False)
