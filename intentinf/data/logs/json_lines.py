"""JSON Lines, or one JSON array of the same objects."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from intentinf.data.logs.columns import Wanted, is_action_list, is_known
from intentinf.data.logs.records import table_from_records
from intentinf.data.logs.table import Table
from intentinf.data.logs.unpacking import read_text
from intentinf.data.wording import listed
from intentinf.errors import InputError

_NEXT_VALUE = re.compile(r"[^\s,]")


def read(path: Path, wanted: Wanted) -> Table:
    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for line, value in _objects(read_text(path, wanted.config.encoding), path):
            for record in _flattened(value, wanted, f"{path}, line {line}"):
                yield line, record

    return table_from_records(records(), path, "line")


def _objects(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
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
        yield line, value


def _flattened(record: dict[str, Any], wanted: Wanted, where: str) -> list[dict[str, Any]]:
    """Nested keys become `outer.inner`, and a list of event objects a record for each."""
    flat: dict[str, Any] = {}
    pending = list(record.items())
    for key, value in pending:
        if isinstance(value, dict):
            pending += [(f"{key}.{inner}", item) for inner, item in value.items()]
        else:
            flat[key] = value
    lists = [key for key, value in flat.items() if isinstance(value, list) and _are_objects(value)]
    if not lists:
        return [flat]
    chosen = wanted.config.records
    lists = [chosen] if chosen in lists else list(filter(is_action_list, lists))
    if len(lists) > 1:
        raise InputError(
            f"{where}: {listed(lists)} could each hold the events; choose with dataset.records=KEY."
        )
    if not lists:
        return [flat]
    events = [event for item in flat.pop(lists[0]) for event in _flattened(item, wanted, where)]
    for key in flat.keys() & {key for event in events for key in event}:
        # An action or a time is the event's own. An id or a label is that of the whole object.
        if is_known(key, "action", "order") or wanted.asks_for(key, "action", "order"):
            del flat[key]
        else:
            for event in events:
                event[f"{lists[0]}.{key}"] = event.pop(key, None)
    return [event | flat for event in events]


def _are_objects(items: list[Any]) -> bool:
    return bool(items) and all(isinstance(item, dict) for item in items)
