"""Bytes to text."""

import logging
import re

from bs4 import UnicodeDammit

from intentinf.errors import InputError

log = logging.getLogger(__name__)

_FIX = "save it as UTF-8, or name its encoding, as in dataset.encoding=cp1251"
# Labels such as these would never match the ones that a tracker is given, so they are refused.
_GARBLED = re.compile(r"[ÂÃ][\xa1-\xbf]|[^\x00-\x7f]{4}|[a-z][³¹¿ŠŽÆÃÐˆ‡Ÿ‚¤]+[a-z]")


def to_utf8(raw: bytes, encoding: str | None, source: object) -> bytes:
    """In the encoding named; else by the byte-order mark, as UTF-8, or as Windows-1252."""
    try:
        raw = raw.decode(encoding).encode() if encoding else raw
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{source} cannot be read as {encoding} ({error}); {_FIX}.") from error
    decoded = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"])
    text, used = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise InputError(f"{source}, line {line}: text has no NUL bytes; remove them, or {_FIX}.")
    if not used.startswith("utf"):
        if used != "windows-1252" or _GARBLED.search(text):
            raise InputError(f"{source} is neither UTF-8 nor Windows-1252; {_FIX}.")
        log.warning("Read %s as Windows-1252. If its labels look wrong, %s.", source, _FIX)
    return text.encode()
