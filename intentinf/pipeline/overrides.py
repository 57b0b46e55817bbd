"""The only changes that are made to Hydra's overrides.

Its grammar would read paths and names as syntax, and has no word for `intention=each`.
"""

import os
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf

from intentinf.environment import PATH_KEYS

FLAGS_WITH_PATHS = ("--config-dir", "-cd", "--config-path", "-cp")

_OVERRIDE = re.compile(r"[+~]*[\w./@]+=|~")
_HYDRA_QUOTES = re.compile(r"""(^|,)\s*(['"]).*\2\s*(,|$)""")
_HYDRA_SWEEP = re.compile(r"(range|choice)\(.*\)")
_INDEX = re.compile(r"0|[1-9][0-9]*")


def for_hydra(arguments: Sequence[str]) -> list[str]:
    """The same command as Hydra needs it: text quoted, and no flag between two overrides."""
    multirun = "-m" in arguments or "--multirun" in arguments
    overrides, flags = [], []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if _OVERRIDE.match(argument) and previous not in FLAGS_WITH_PATHS:
            key, equals, value = argument.partition("=")
            overrides.append(key + equals + _protect(key.lstrip("+"), value, multirun))
        else:
            flags.append(argument)
    return overrides + flags


def _protect(key: str, value: str, multirun: bool) -> str:
    if key != "intention" and key not in PATH_KEYS:
        return _quote_non_ascii(value)
    if _HYDRA_QUOTES.search(value):
        return _without_interpolation(value)
    if key in PATH_KEYS:
        if value == "null":
            return value
        swept = multirun and key != "output_dir" and not os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111 (these never raise)
        return ",".join(map(_quoted, value.split(",") if swept else [value]))
    items = [item.strip() for item in value.split(",")]
    if _HYDRA_SWEEP.fullmatch(value) or all(map(_INDEX.fullmatch, items)):
        return value
    if not multirun:
        return _quoted(value)
    return ",".join(item if _INDEX.fullmatch(item) else _quoted(item) for item in items)


def _quote_non_ascii(value: str) -> str:
    """Hydra's lexer takes accents only inside quotes."""
    if value.isascii() or _HYDRA_QUOTES.search(value.strip("[]")):
        return value
    return re.sub(
        r"[^,\[\]]+", lambda item: item[0] if item[0].isascii() else _quoted(item[0].strip()), value
    )


def _without_interpolation(text: str) -> str:
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _quoted(text: str) -> str:
    return QuotedString(_without_interpolation(text), Quote.single).with_quotes()


def sweep_intention_last(overrides: DictConfig, each: int | None) -> None:
    """Have the sweeper finish one variant before the next, and give it `each` as that many indices.

    Only the data says how many there are. The sweeper reads `hydra.overrides` after the callback
    that has read the data, and varies the last one fastest.
    """
    lines: Any = OmegaConf.to_container(overrides.task)
    intention = [line for line in lines if line.startswith("intention=")]
    others = [line for line in lines if line not in intention]
    overrides.task = others + (intention if each is None else [f"intention=range(0,{each})"])
