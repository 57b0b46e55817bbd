"""Trackers for many sessions at once, over JSON lines."""

import base64
import json
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from intentinf.atomic import atomic
from intentinf.bayes.probability import resolve_prior
from intentinf.errors import InputError
from intentinf.recognition.sessions import Sessions

MAX_LINE_BYTES = 65_536
_STEP_KEYS = ("time", "features", "prior")
_KEYS = {"session", "action", "close", *_STEP_KEYS}

Message = dict[str, Any]


def serve(sessions: Sessions, lines: Any, out: TextIO, cap: int, saved: Path | None = None) -> None:
    """Answer the waiting lines in one pass. A bad one gets an error, and the stream goes on.

    `lines` is a binary stream. `saved` keeps the open sessions from one run to the next.
    """
    server, number = _Server(sessions, cap), 0
    if saved:
        server.take_up(saved)
        # What cannot be saved must stop it now, and not when there are sessions to lose.
        sessions.model.track().state()
        server.save(saved)
    try:
        for waiting in _waiting(lines):
            with _unbroken():
                for line in waiting:
                    number += 1
                    if line.strip() or len(line) > MAX_LINE_BYTES:
                        server.take(line, number)
                out.writelines(json.dumps(reply) + "\n" for reply in server.answers())
                out.flush()
    finally:
        if saved:
            with _unbroken():
                server.save(saved)


class _Server:
    def __init__(self, sessions: Sessions, cap: int) -> None:
        self._sessions, self._cap = sessions, cap
        self._names: dict[str, str | int] = {}  # as they were written, idlest first
        self._pending: dict[str, Message] = {}
        self._replies: list[Message] = []

    def take(self, line: bytes, number: int) -> None:
        try:
            self._handle(_parse(line))
        except InputError as error:
            self._reply({"line": number, "error": str(error)})

    def answers(self) -> list[Message]:
        self._advance()
        replies, self._replies = self._replies, []
        return replies

    def save(self, path: Path) -> None:
        with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
            for key, name in self._names.items():
                state = base64.b64encode(self._sessions[key].state()).decode()
                print(json.dumps({"session": name, "state": state}), file=file)

    def take_up(self, path: Path) -> None:
        try:
            with suppress(FileNotFoundError), path.open("rb") as file:
                for entry in map(json.loads, file):
                    key = str(entry["session"])
                    self._sessions.open(key, state=base64.b64decode(entry["state"]))
                    self._names[key] = entry["session"]
        except (KeyError, TypeError, ValueError) as error:
            cause = error if isinstance(error, InputError) else "It holds no saved sessions."
            raise InputError(
                f"Cannot go on from {path}. {cause} Move it away to start anew."
            ) from error

    def _handle(self, message: Message) -> None:
        name, model = message.get("session", ""), self._sessions.model
        key = str(name)
        if message.get("prior") is not None:
            resolve_prior(message["prior"], model.intentions)
        if "action" in message:
            model.observer.check(message["action"], message.get("time"), message.get("features"))
            if key in self._pending:
                self._advance()
            self._pending[key] = message
            self._names.pop(key, None)
            self._names[key] = name
        if message.get("close"):
            if key not in self._names:
                raise InputError(f"The session {name!r} is not open.")
            self._close(key, name, "on request")
        while len(self._names) > self._cap:
            self._close(*next(iter(self._names.items())), f"idlest of over {self._cap} sessions")

    def _close(self, key: str, name: str | int, why: str) -> None:
        self._reply({"session": name, "closed": why})
        self._sessions.close(key)
        del self._names[key]

    def _reply(self, reply: Message) -> None:
        self._advance()  # Replies keep the order of the lines.
        self._replies.append(reply)

    def _advance(self) -> None:
        pending, self._pending = self._pending, {}
        columns = {key: [each.get(key) for each in pending.values()] for key in _STEP_KEYS}
        self._sessions.update(
            list(pending), [each["action"] for each in pending.values()], **columns
        )
        self._replies += [
            {"session": message.get("session", ""), **vars(self._sessions[key].belief)}
            for key, message in pending.items()
        ]


def _waiting(lines: Any) -> Iterator[list[bytes]]:
    """The whole lines that each read brings. One read never waits for more than its first byte."""
    begun = b""
    while chunk := lines.read1(MAX_LINE_BYTES):
        *whole, begun = (begun + chunk).split(b"\n")
        begun = begun[: MAX_LINE_BYTES + 1]  # enough to refuse it
        yield whole
    yield [begun]


@contextmanager
def _unbroken() -> Iterator[None]:
    """A signal to stop waits, so that the sessions that are saved are those that were answered."""
    caught: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    stops = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers = {
        stop: signal.signal(stop, lambda number, _: caught.append(number)) for stop in stops
    }
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
    for number in caught[:1]:
        signal.raise_signal(number)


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
