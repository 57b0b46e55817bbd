"""Bytes to text."""

import logging
import math
import re

import charset_normalizer

from intentinf.data.wording import listed
from intentinf.errors import InputError

log = logging.getLogger(__name__)

# The first that fits is taken. A few accented letters say too little to choose among more.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_ACCENTED_WORD = re.compile(r"[A-Za-z]{0,20}[^\x00-\x7f]\w{0,20}")
# What Windows-1252 makes of UTF-8, of another alphabet, or of Central European letters.
_GARBLED = re.compile(r"[ÂÃ][\xa1-\xbf]|[^\x00-\x7f]{4}|[a-z][³¹¿ŠŽÆÃÐˆ‡Ÿ‚¤]+[a-z]")
_SAMPLE = 1_000_000


def to_utf8(raw: bytes, encoding: str | None, source: object) -> bytes:
    fix = "save it as UTF-8, or name its encoding, as in dataset.encoding=cp1251"
    if encoding:
        try:
            return raw.decode(encoding).removeprefix("\ufeff").encode()
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{source} cannot be read as {encoding} ({error}); {fix}.") from error
    matches = charset_normalizer.from_bytes(
        raw, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    fitting = [match for match in matches if match.bom or match.encoding in ("utf_8", "cp1252")]
    best = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if best is None:
        raise InputError(f"{source} is not text in an encoding that is recognised; {fix}.")
    if (nul := (text := str(best)).find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise InputError(f"{source}, line {line}: text has no NUL bytes; remove them, or {fix}.")
    if best.encoding != "cp1252" or text.isascii():
        return text.encode()
    words = listed(sorted(set(_ACCENTED_WORD.findall(text[:_SAMPLE]))))
    if _GARBLED.search(text):
        raise InputError(f"{source} is not UTF-8, and as Windows-1252 it has {words}; {fix}.")
    log.warning("Read %s as Windows-1252. If %s look wrong, %s.", source, words, fix)
    return text.encode()
