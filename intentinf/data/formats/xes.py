"""XES, the event log format of process mining (IEEE 1849), and XML without entities."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from intentinf.data.formats.frames import log_from_records
from intentinf.data.formats.opening import read_bytes, reading
from intentinf.data.labels import listed
from intentinf.data.logs.columns import Wanted
from intentinf.data.logs.raw import RawLog
from intentinf.errors import InputError

_TRACE_NAME = "case:concept:name"


def read(path: Path, wanted: Wanted) -> RawLog:
    raw, empty = read_bytes(path), list[str]()
    log = log_from_records(enumerate(_events(raw, path, empty), 1), path, "event")
    if keys := _first_classifier(raw, path):
        log = replace(log, declared={"action": keys})
    return log.noting(f"Left out traces without events: {listed(empty)}.") if empty else log


def _first_classifier(raw: bytes, path: Path) -> tuple[str, ...]:
    """The attributes that the log says make up an action. A name with spaces is in quotes."""
    for element in elements(raw, ("classifier", "trace"), path):
        if element.tag == "trace":
            break
        if element.get("scope", "event") == "event":
            keys = re.findall(r"'[^']+'|\S+", element.get("keys", ""))
            return tuple(key.strip("'") for key in keys)
    return ()


def _events(raw: bytes, path: Path, empty: list[str]) -> Iterator[dict[str, str]]:
    seen: Counter[str] = Counter()
    for number, trace in enumerate(elements(raw, ("trace",), path), 1):
        shared = _attributes(trace, prefix="case:")
        # A trace is a sequence of its own, even if it has no name or another trace's.
        name = shared.get(_TRACE_NAME, "").strip() or f"{path.name} trace {number}"
        seen[name] += 1
        shared[_TRACE_NAME] = name if seen[name] == 1 else f"{name} ({seen[name]})"
        events = trace.findall("event")
        if not events:
            empty.append(name)
        for event in events:
            yield shared | _attributes(event)


def _attributes(element: Element, prefix: str = "") -> dict[str, str]:
    return {
        prefix + child.attrib["key"]: child.attrib["value"]
        for child in element
        if "key" in child.attrib and "value" in child.attrib
    }


def elements(raw: bytes, tags: tuple[str, ...], source: object) -> Iterator[Element]:
    """Each element with such a tag, in any namespace. Asking for the next one empties it."""
    with reading(source, "XML", ParseError, LookupError, ValueError):
        try:
            for _, element in iterparse(io.BytesIO(raw.lstrip())):
                element.tag = element.tag.rpartition("}")[2]
                if element.tag in tags:
                    yield element
                    element.clear()
        except DefusedXmlException as error:
            raise InputError(
                f"{source} declares XML entities, which are never resolved; remove its DOCTYPE."
            ) from error
