"""Tables as LaTeX, in which users' text stays text. They need the package booktabs."""

from pathlib import Path
from typing import Any

import pandas as pd

from intentinf.atomic import atomic
from intentinf.reporting.terminal import printable

_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # At the start of a row, these would be read as part of the line break before it.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def escape(text: str) -> str:
    return printable(text).translate(_ESCAPES)


def write_latex(frame: pd.DataFrame, path: Path, *, simulated: bool) -> None:
    """Columns X, X_low and X_high become one, with the interval in brackets."""
    columns, sides = {}, ""
    for name, column in frame.items():
        if str(name).endswith(("_low", "_high")) and str(name).rpartition("_")[0] in frame:
            continue
        cells = list(map(_cell, column))
        if f"{name}_low" in frame:
            ends = zip(cells, frame[f"{name}_low"], frame[f"{name}_high"], strict=True)
            cells = [
                cell if pd.isna(low) else f"{cell} ({_cell(low)}, {_cell(high)})"
                for cell, low, high in ends
            ]
        columns[escape(str(name).replace("_", " "))] = cells
        sides += "r" if pd.api.types.is_numeric_dtype(column) else "l"
    head, *rows = (
        " & ".join(row) + r" \\" for row in (columns, *zip(*columns.values(), strict=True))
    )
    note = [rf"\multicolumn{{{len(sides)}}}{{l}}{{\footnotesize Simulated data.}} \\"] * simulated
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", head, r"\midrule", *rows]
    with atomic(path) as draft:
        draft.write_text("\n".join([*lines, r"\bottomrule", *note, "\\end{tabular}\n"]), "utf-8")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "--" if pd.isna(value) else f"${value:.3f}$"
    return "--" if pd.isna(value) else escape(str(value))
