import io
import json
import subprocess
import sys

import pytest

from intentinf.errors import InputError
from intentinf.recognition.serving import MAX_LINE_BYTES, serve
from tests.pipeline.commands import PATIENCE, ROOT, environment


def replies(model, *messages, cap=10):
    lines = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages]
    out = io.StringIO()
    serve(model.sessions(), io.BytesIO(b"\r\n".join(lines)), out, cap)
    return [json.loads(line) for line in out.getvalue().splitlines()]


def test_interleaved_sessions_are_tracked_apart(chain_model):
    events = [("a", "cut"), (7, "mix"), ("a", "pour"), (7, "boil")]
    found = replies(chain_model, *({"session": s, "action": action} for s, action in events))
    trackers = {"a": chain_model.track(), 7: chain_model.track()}
    for reply, (session, action) in zip(found, events, strict=True):
        expected = {"session": session, **vars(trackers[session].update(action))}
        assert reply == {key: pytest.approx(value, abs=1e-5) for key, value in expected.items()}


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
        {"action": "cut", "prior": {"cake": 1}},
    ],
    ids=lambda bad: str(bad)[:30],
)
def test_a_bad_line_gets_an_error_and_the_stream_goes_on(chain_model, bad):
    first, error, last = replies(chain_model, {"action": "cut"}, b"", bad, {"action": "mix"})
    assert error.keys() == {"line", "error"}
    assert (first["n_actions"], error["line"], last["n_actions"]) == (1, 3, 2)


def test_a_line_may_set_its_sessions_prior(chain_model):
    [found] = replies(chain_model, {"action": "cut", "prior": [0, 1, 3]})
    assert found["probability"] == chain_model.track([0, 1, 3]).update("cut").probability


def test_a_lone_line_is_answered_at_once_and_a_stopped_server_goes_on(chain_model, tmp_path):
    chain_model.save(tmp_path / "model")
    command = [
        sys.executable,
        ROOT / "run.py",
        "task=track",
        "model_dir=model",
        "sessions_file=open.jsonl",
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), **pipes) as server:
        server.stdin.write(b'{"session": 7, "action": "cut"}\n')
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["n_actions"] == 1
        server.terminate()
        server.wait(PATIENCE)

    out, tracker, line = io.StringIO(), chain_model.track(), b'{"session": 7, "action": "mix"}'
    serve(chain_model.sessions(), io.BytesIO(line), out, 9, tmp_path / "open.jsonl")
    tracker.update("cut")
    assert json.loads(out.getvalue())["probability"] == pytest.approx(
        tracker.update("mix").probability
    )


def test_a_file_of_something_else_is_not_overwritten(chain_model, tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds no saved sessions"):
        serve(chain_model.sessions(), io.BytesIO(), io.StringIO(), 9, path)
    assert path.read_text() == "mine"
