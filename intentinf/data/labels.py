"""Users' labels: when two spellings are one, their order, and how a message shows them."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from fnmatch import fnmatchcase

# No-break spaces, a zero-width space and a byte-order mark, as pasted text brings them along.
_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\u200b\ufeff")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)")
NO_NUMBER = r"(?i)^([-+]?(nan|inf|infinity)|n/?a|#n/a|#[a-z/0]+[!?]|<na>|nat|null|none|-|\?)?$"
_MOST_LABELS = 12
_MOST_CHARACTERS = 60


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


def quoted(label: str) -> str:
    return repr(label if len(label) <= _MOST_CHARACTERS else label[:_MOST_CHARACTERS] + "…")


def listed(labels: Iterable[str]) -> str:
    labels = list(labels)
    shown = ", ".join(map(quoted, labels[:_MOST_LABELS]))
    hidden = len(labels) - _MOST_LABELS
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def matching(names: Iterable[str], pattern: str) -> list[str]:
    """Only a name with a `*` is a pattern."""
    return [
        name for name in names if name == pattern or ("*" in pattern and fnmatchcase(name, pattern))
    ]
