"""CSV files in which users' text stays text, even in a spreadsheet.

Text that a spreadsheet would run as a formula gets an apostrophe in front. So does such text
that already starts with apostrophes, which is what makes the escape reversible.
"""

import re
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from intentinf.atomic import atomic

POSTERIOR_NUMBERS = (
    *("fraction", "n_observed", "probability"),
    *("share_mean", "share_q05", "share_q95", "rhat", "ess_bulk", "novelty"),
)
_SIGNED_NUMBER = r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z"
_FORMULA = re.compile(rf"'*(?!{_SIGNED_NUMBER})([\t\r]|\s*[=+\-@＝＋－＠].)", re.DOTALL)


def escape(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    table = pa.Table.from_pandas(_map_text(frame, escape), preserve_index=False)
    with atomic(path) as draft, draft.open("wb") as file:
        pyarrow.csv.write_csv(table, file)


def read_csv(path: Path | str, numbers: Collection[str] = POSTERIOR_NUMBERS) -> pd.DataFrame:
    """Undo `write_csv`. Every column but `numbers` is text, so `007` and `NA` stay as they are."""
    frame = _map_text(pd.read_csv(path, dtype=str, keep_default_na=False), unescape)
    return frame.assign(**{name: pd.to_numeric(frame[name]) for name in numbers if name in frame})


def _map_text(frame: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    columns = {}
    for name, column in frame.items():
        if not pd.api.types.is_numeric_dtype(column):
            codes, cells = pd.factorize(column, use_na_sentinel=False)
            texts = ["" if pd.isna(cell) else change(str(cell)) for cell in cells]
            column = pd.Series(pd.array(texts, dtype=str).take(codes), index=frame.index)
        columns[change(str(name))] = column
    return pd.DataFrame(columns)
