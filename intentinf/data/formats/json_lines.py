"""JSON Lines, or one JSON array of the same objects."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from intentinf.data.formats.frames import log_from_records
from intentinf.data.formats.opening import read_text
from intentinf.data.labels import listed, quoted
from intentinf.data.logs.columns import Wanted, is_action_list, is_known
from intentinf.data.logs.raw import RawLog
from intentinf.errors import InputError

_DEEPEST, _MOST_NESTED = 4, 500
_NEXT_VALUE = re.compile(r"[^\s,]")


def read(path: Path, wanted: Wanted) -> RawLog:
    def flattened(records: list[dict[str, Any]]) -> pd.DataFrame:
        return _flattened(records, wanted, path)

    objects = _objects(read_text(path, wanted.config.encoding), path)
    if key := wanted.config.records:
        objects = ((line, each) for line, value in objects for each in _by_id(value, key, path))
    return log_from_records(objects, path, "line", flattened)


def _by_id(value: dict[str, Any], key: str, path: Path) -> list[dict[str, Any]]:
    """The objects with that key that stand under their ids, however deep; or else this one."""
    top = key.partition(".")[0]

    def holders(within: dict[str, Any], names: tuple[str, ...]) -> Iterator[tuple[Any, Any]]:
        inner = {name: each for name, each in within.items() if isinstance(each, dict)}
        holding = [name for name, each in inner.items() if top in each]
        if len(holding) == 1 and len(inner) < len(within):
            raise InputError(
                f"{path}: {quoted(holding[0])} may be an id or a part of one record. For an id, "
                f"move the values beside it into it; else set dataset.records={holding[0]}.{key}."
            )
        for name, each in inner.items():
            if holding:
                yield (*names, name), each
            elif len(names) < _DEEPEST:
                yield from holders(each, (*names, name))

    found = [] if top in value else list(holders(value, ()))
    # Ids that begin anew in each group take the group's name too.
    start = -1 if len({names[-1] for names, _ in found}) == len(found) else 0
    return [{"sequence_id": "/".join(names[start:])} | each for names, each in found] or [value]


def _refuse_ids_as_keys(records: list[dict[str, Any]], path: Path) -> None:
    """Flattened, each id would be several columns."""
    for _ in range(_DEEPEST):
        inner = [
            pair for each in records for pair in each.items() if isinstance(pair[1], dict | list)
        ]
        records = [value for _, value in inner if isinstance(value, dict)]
        if len({name for name, _ in inner}) > _MOST_NESTED:
            lists = {name: 0 for each in records for name in each if _holds_objects(each[name])}
            raise InputError(
                f"{path} has over {_MOST_NESTED:,} nested keys, such as {quoted(inner[-1][0])}. If "
                "they are ids, name each one's list of events with dataset.records=KEY"
                + (f": {listed(lists)}." if lists else ".")
            )


def _objects(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    text = text.rstrip()
    start = len(text) - len(text.lstrip())
    end, line, counted_to = len(text), 1, 0
    if text.startswith("[", start):
        if not text.endswith("]"):
            raise InputError(f"{path}: the array never closes; is the file cut off?")
        start, end = start + 1, end - 1
    decoder = json.JSONDecoder(parse_int=str)  # pandas would make floats of ids beside a gap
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


def _flattened(records: list[dict[str, Any]], wanted: Wanted, path: Path) -> pd.DataFrame:
    """Nested keys become `outer.inner`, and a list of events rows; indexed by record."""
    _refuse_ids_as_keys(records, path)
    outer, chosen = pd.json_normalize(records), wanted.config.records
    keys = [chosen] if chosen in outer else filter(is_action_list, outer.columns)
    lists = [str(key) for key in keys if outer[key].map(_holds_objects).any()]
    if not lists:
        return outer
    if len(lists) > 1:
        raise InputError(
            f"{path}: {listed(lists)} could each hold the events; choose with dataset.records=KEY."
        )
    events = outer.pop(lists[0]).explode()
    inner = _flattened([each if isinstance(each, dict) else {} for each in events], wanted, path)
    inner.index = events.index[inner.index]
    # An action or a time is the event's own. An id or a label is that of the whole object.
    twice = set(outer.columns) & set(inner.columns)
    own = {
        k for k in twice if is_known(k, "action", "order") or wanted.asks_for(k, "action", "order")
    }
    inner = inner.rename(columns={key: f"{lists[0]}.{key}" for key in twice - own})
    return pd.concat([inner, outer.drop(columns=list(own)).loc[inner.index]], axis=1)


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)
