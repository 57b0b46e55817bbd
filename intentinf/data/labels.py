"""When two spellings are one label, and in what order labels stand."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

# No-break spaces, a zero-width space and a byte-order mark, as pasted text brings them along.
_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\u200b\ufeff")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)")


def clean(label: str) -> str:
    """Outer spaces, no-break spaces and Unicode form never tell labels apart."""
    if not label.isascii():
        label = unicodedata.normalize("NFC", label.translate(_INVISIBLE))
    return label.strip()


def caseless(label: str) -> str:
    """What identifies an intention or a split."""
    return clean(clean(label).casefold())


def action_key(action: str, *, case_sensitive: bool) -> str:
    """What identifies an action. Single keys keep their case: `a` is not `A`."""
    action = clean(action)
    return action if case_sensitive or len(action) == 1 else caseless(action)


def is_number(label: str) -> bool:
    return bool(_NUMBER.fullmatch(label))


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """By value if all are numbers, so that 10 follows 9; otherwise by name."""
    by_name = sorted(labels, key=caseless)
    return tuple(sorted(by_name, key=Decimal) if all(map(is_number, by_name)) else by_name)
