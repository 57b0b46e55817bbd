"""XES, the event log format of process mining (IEEE 1849)."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from intentinf.data.logs.columns import Wanted
from intentinf.data.logs.records import table_from_records
from intentinf.data.logs.table import Table
from intentinf.data.logs.unpacking import read_bytes
from intentinf.data.wording import listed
from intentinf.data.xml_files import elements

_TRACE_NAME = "case:concept:name"


def read(path: Path, wanted: Wanted) -> Table:
    raw, empty = read_bytes(path), list[str]()
    table = table_from_records(enumerate(_events(raw, path, empty), 1), path, "event")
    if keys := _first_classifier(raw, path):
        table = replace(table, declared={"action": keys})
    return table.noting(f"Left out traces without events: {listed(empty)}.") if empty else table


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
