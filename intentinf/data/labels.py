"""When two spellings are one label."""

import unicodedata


def clean(label: str) -> str:
    """Outer spaces and Unicode form never tell labels apart."""
    return unicodedata.normalize("NFC", label).strip()


def caseless(label: str) -> str:
    """What identifies an intention or a split."""
    return clean(clean(label).casefold())


def action_key(action: str, *, case_sensitive: bool) -> str:
    """What identifies an action. Single keys keep their case: `a` is not `A`."""
    action = clean(action)
    return action if case_sensitive or len(action) == 1 else caseless(action)
