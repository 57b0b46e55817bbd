"""When two spellings are one label."""

import unicodedata

# No-break spaces, a zero-width space and a byte-order mark, as pasted text brings them along.
_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\u200b\ufeff")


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
