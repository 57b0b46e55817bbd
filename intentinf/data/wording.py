"""Users' labels in a message of one line."""

from collections.abc import Iterable

_MOST_LABELS = 12
_MOST_CHARACTERS = 60


def quoted(label: str) -> str:
    return repr(label if len(label) <= _MOST_CHARACTERS else label[:_MOST_CHARACTERS] + "…")


def listed(labels: Iterable[str]) -> str:
    labels = list(labels)
    shown = ", ".join(map(quoted, labels[:_MOST_LABELS]))
    hidden = len(labels) - _MOST_LABELS
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
