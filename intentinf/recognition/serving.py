"""Trackers for many sessions at once, over JSON lines."""

import json
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TextIO

from intentinf.errors import InputError
from intentinf.recognition.tracker import Tracker

MAX_LINE_BYTES = 65_536
_KEYS = {"session", "action", "time", "features", "close"}

Message = dict[str, Any]


def serve(new_tracker: Callable[[], Tracker], lines: BinaryIO, out: TextIO, cap: int) -> None:
    """Answer each line as it arrives. A bad line gets an error, and the stream goes on."""
    new_tracker()  # bad options fail before the first line, not at each
    sessions = _Sessions(new_tracker, cap)
    for number, line in enumerate(_bounded(lines), start=1):
        if line.isspace() and len(line) <= MAX_LINE_BYTES:
            continue
        try:
            replies = sessions.handle(_parse(line))
        except InputError as error:
            replies = [{"line": number, "error": str(error)}]
        out.writelines(json.dumps(reply) + "\n" for reply in replies)
        out.flush()


class _Sessions:
    def __init__(self, new_tracker: Callable[[], Tracker], cap: int) -> None:
        self._new_tracker, self._cap = new_tracker, cap
        self._open: OrderedDict[str, tuple[str | int, Tracker]] = OrderedDict()  # idlest first

    def handle(self, message: Message) -> list[Message]:
        session = message.get("session", "")
        key, replies = str(session), []
        if "action" in message:
            tracker = self._open[key][1] if key in self._open else self._new_tracker()
            cues = {name: message.get(name) for name in ("time", "features")}
            replies.append({"session": session, **vars(tracker.update(message["action"], **cues))})
            self._open[key] = session, tracker
            self._open.move_to_end(key)
        if message.get("close"):
            if self._open.pop(key, None) is None:
                raise InputError(f"The session {session!r} is not open.")
            replies.append({"session": session, "closed": "on request"})
        if len(self._open) > self._cap:
            idlest, _ = self._open.popitem(last=False)[1]
            replies.append({"session": idlest, "closed": f"idlest of over {self._cap} sessions"})
        return replies


def _bounded(lines: BinaryIO) -> Iterator[bytes]:
    """Lines, of which an overlong one is cut and its rest skipped."""
    while line := lines.readline(MAX_LINE_BYTES + 1):
        yield line
        while len(line) > MAX_LINE_BYTES and not line.endswith(b"\n"):
            line = lines.readline(MAX_LINE_BYTES + 1)


def _parse(line: bytes) -> Message:
    if len(line) > MAX_LINE_BYTES:
        raise InputError(f"The line is longer than {MAX_LINE_BYTES:,} bytes.")
    try:
        message = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The line is not JSON in UTF-8: {error}.") from error
    if not isinstance(message, dict) or not ("action" in message or message.get("close")):
        raise InputError('Send {"session": …, "action": …} or {"session": …, "close": true}.')
    # A misspelt "session" would mix people's actions; beside a session, other keys do no harm.
    if "session" not in message and (others := sorted(message.keys() - _KEYS)):
        raise InputError(f'The line has {others[0]!r} but no "session"; add that key.')
    if type(message.get("session", "")) not in (str, int):
        raise InputError('"session" must be text or a whole number.')
    if type(message.get("close", False)) is not bool:
        raise InputError('"close" must be true or false.')
    return message
