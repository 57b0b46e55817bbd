"""Which intentions a value of the `intention` key means."""

import logging
from collections.abc import Sequence
from typing import Any

from intentinf.data.labels import caseless
from intentinf.errors import InputError

logger = logging.getLogger(__name__)

MOST_LISTED = 30


def select(selector: Any, intentions: Sequence[str]) -> tuple[str, ...]:
    """A bare number is an index, unless it is too large and no name could pass for an index."""
    if selector in ("all", "each"):
        return tuple(intentions)
    is_number = type(selector) is int
    if is_number and 0 <= selector < len(intentions):
        return (intentions[selector],)
    if not (is_number and _names_look_like_indices(intentions)):
        for name in intentions:
            if caseless(name) == caseless(str(selector)):
                return (name,)
    listed = ", ".join(f"{index} ({name})" for index, name in enumerate(intentions[:MOST_LISTED]))
    more = " and more" if len(intentions) > MOST_LISTED else ""
    hint = " To sweep several, add -m." if "," in str(selector) else ""
    raise InputError(
        f"There is no intention {selector!r}; use each, or one of {listed}{more}.{hint}"
    )


def select_all(selectors: Sequence[Any], intentions: Sequence[str]) -> tuple[str, ...]:
    """In the corpus's order, however they were listed."""
    chosen = {name for selector in selectors for name in select(selector, intentions)}
    by_index = any(type(selector) is int for selector in selectors)
    if by_index and len(chosen) < len(intentions) and _names_look_like_indices(intentions):
        logger.warning("A bare number is an index. For a name, quote it: intention=\"'1','2'\".")
    return tuple(name for name in intentions if name in chosen)


def _names_look_like_indices(intentions: Sequence[str]) -> bool:
    return not {str(index) for index in range(len(intentions))}.isdisjoint(intentions)
