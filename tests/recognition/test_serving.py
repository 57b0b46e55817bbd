import io
import json

import pytest

from intentinf.recognition.serving import MAX_LINE_BYTES, serve


def replies(model, *messages, cap=10):
    lines = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages]
    out = io.StringIO()
    serve(model.track, io.BytesIO(b"\r\n".join(lines)), out, cap)
    return [json.loads(line) for line in out.getvalue().splitlines()]


def test_interleaved_sessions_are_tracked_apart(chain_model):
    events = [("a", "cut"), (7, "mix"), ("a", "pour"), (7, "boil")]
    found = replies(chain_model, *({"session": s, "action": action} for s, action in events))
    trackers = {"a": chain_model.track(), 7: chain_model.track()}
    assert found == [{"session": s, **vars(trackers[s].update(action))} for s, action in events]


def test_sessions_close_by_message_or_past_the_cap(chain_model):
    a, b, c = ({"session": name, "action": "cut"} for name in "abc")
    found = replies(chain_model, a, b, a, c, {"session": "a", "close": True}, a, cap=2)
    assert [(reply["session"], reply.get("n_actions", "closed")) for reply in found] == [
        *[("a", 1), ("b", 1), ("a", 2), ("c", 1)],
        *[("b", "closed"), ("a", "closed"), ("a", 1)],
    ]


@pytest.mark.parametrize(
    "bad",
    [
        b"{oops",
        b'{"action": "\xff"}',
        b"[" * 50_000,
        b"x" * (3 * MAX_LINE_BYTES),
        b" " * (2 * MAX_LINE_BYTES) + b'{"action": "cut"}',
        [1],
        {"action": None},
        {"session": ["a"], "action": "cut"},
        {"sesion": "a", "action": "cut"},
        {"session": "never opened", "close": True},
        {"action": "cut", "close": "no"},
    ],
    ids=lambda bad: str(bad)[:30],
)
def test_a_bad_line_gets_an_error_and_the_stream_goes_on(chain_model, bad):
    first, error, last = replies(chain_model, {"action": "cut"}, b"", bad, {"action": "mix"})
    assert error.keys() == {"line", "error"}
    assert (first["n_actions"], error["line"], last["n_actions"]) == (1, 3, 2)
