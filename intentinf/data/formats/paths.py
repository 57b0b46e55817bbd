"""Columns that a file's name or path holds."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import pandas as pd

from intentinf.data.labels import listed, quoted
from intentinf.errors import InputError

_FIELD = re.compile(r"\{([^{}/]+)\}")


def fields_of(pattern: str | None) -> list[str]:
    return _FIELD.findall(pattern or "")


def columns_in(paths: Sequence[str], pattern: str, source: object) -> pd.DataFrame:
    """A row for each path. The pattern fits its end, and each field is as short as it can be."""
    fields = fields_of(pattern)
    if not fields or len(set(fields)) < len(fields):
        raise InputError(
            f"dataset.path_pattern is {quoted(pattern)}; name each column once, as in "
            "'{user}_{intention}'."
        )
    texts = (re.escape(text).replace(r"\*", "[^/]*?") for text in _FIELD.split(pattern)[::2])
    expression, depth = re.compile("([^/]+?)".join(texts)), pattern.count("/") + 1
    ends = ("/".join(PurePosixPath(path).parts[-depth:]) for path in paths)
    matches = list(map(expression.fullmatch, ends))
    if misfits := [path for path, match in zip(paths, matches, strict=True) if not match]:
        raise InputError(
            f"{source}: {listed(misfits)} does not fit the path pattern {quoted(pattern)}, which "
            "leaves out the suffix; move it, or correct dataset.path_pattern ('' for none)."
        )
    return pd.DataFrame([match.groups() for match in matches if match], columns=fields)
