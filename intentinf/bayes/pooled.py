"""What Stan found for a whole study. It read the labels, so nothing of this is ever scored."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    import xarray as xr

GROUP_SHARE = "group_share"
SUMMARY = ["mean", "q05", "q95"]


@dataclass(frozen=True, eq=False)
class PooledShares:
    column: str
    cells: pd.DataFrame  # `group`, `true_intention` and `sequences`
    intentions: tuple[str, ...]
    # By `fraction`, `variable` and `index`: SUMMARY, `rhat`, `ess_bulk`, `ess_tail` and `flagged`.
    parameters: pd.DataFrame
    divergences: int
    draws: "xr.Dataset"  # at the last fraction

    @property
    def group_share(self) -> np.ndarray | None:
        """Cells × fractions × intentions × SUMMARY, unless a user's program has no such thing."""
        if self.draws.get(GROUP_SHARE) is None or "cell" not in self.draws[GROUP_SHARE].dims:
            return None
        rows = self.parameters.loc[self.parameters["variable"] == GROUP_SHARE, SUMMARY].to_numpy()
        return rows.reshape(-1, len(self.cells), len(self.intentions), len(SUMMARY)).swapaxes(0, 1)

    def by_variable(self) -> pd.DataFrame:
        """The worst diagnostics at any fraction, and a lone number's summary at the last."""
        rows = self.parameters
        last = rows[rows["fraction"] == rows["fraction"].max()].groupby("variable", sort=False)
        worst = rows.groupby("variable", sort=False).agg(
            {"rhat": "max", "ess_bulk": "min", "ess_tail": "min", "flagged": "sum"}
        )
        lone = last[SUMMARY].first()[last.size() == 1]
        return last.size().to_frame("numbers").join(lone).join(worst).reset_index()

    def convergence(self) -> dict[str, Any]:
        rows = self.parameters
        return {
            "uses_labels": True,
            "parameters": len(rows),
            "max_rhat": float(rows["rhat"].max()),
            "min_ess_bulk": float(rows["ess_bulk"].min()),
            "min_ess_tail": float(rows["ess_tail"].min()),
            "divergences": self.divergences,
            "flagged": int(rows["flagged"].sum()),
        }
