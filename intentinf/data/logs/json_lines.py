"""JSON Lines, or one JSON array of the same objects."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from intentinf.data.config import LogConfig
from intentinf.data.logs.columns import is_action_list
from intentinf.data.logs.encodings import to_utf8
from intentinf.data.logs.records import table_from_records
from intentinf.data.logs.table import Table
from intentinf.data.logs.unpacking import read_bytes
from intentinf.errors import InputError

_NEXT_VALUE = re.compile(r"[^\s,]")


def read(path: Path, config: LogConfig) -> Table:
    text = to_utf8(read_bytes(path), config.encoding, path).decode()
    return table_from_records(_records(text, path), path, "line")


def _records(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    text = text.rstrip()
    start = len(text) - len(text.lstrip())
    end, line, counted_to = len(text), 1, 0
    if text.startswith("[", start):
        if not text.endswith("]"):
            raise InputError(f"{path}: the array never closes; is the file cut off?")
        start, end = start + 1, end - 1
    decoder = json.JSONDecoder()
    while found := _NEXT_VALUE.search(text, start, end):
        start = found.start()
        line += text.count("\n", counted_to, start)
        counted_to = start
        try:
            value, start = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, line {line}: not valid JSON ({error}); is the file cut off?"
            ) from error
        if not isinstance(value, dict):
            raise InputError(f'{path}, line {line}: expected an object, as {{"action": "open"}}.')
        for record in _flattened(value):
            yield line, record


def _flattened(record: dict[str, Any]) -> list[dict[str, Any]]:
    """Nested keys become `outer.inner`, and a list of event objects a record for each."""
    flat: dict[str, Any] = {}
    events: list[dict[str, Any]] = []
    pending = list(record.items())
    for key, value in pending:
        if isinstance(value, dict):
            pending += [(f"{key}.{inner}", item) for inner, item in value.items()]
        elif isinstance(value, list) and is_action_list(key) and _are_objects(value):
            events = [event for item in value for event in _flattened(item)]
        else:
            flat[key] = value
    return [event | flat for event in events] or [flat]


def _are_objects(items: list[Any]) -> bool:
    return bool(items) and all(isinstance(item, dict) for item in items)
