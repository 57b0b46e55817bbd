import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnxruntime
import pytest
from torch import nn

import intentinf
from intentinf.networks.interface import Network
from tests.chains import rich_log
from tests.pipeline.commands import ROOT, run
from tests.recognition.test_cues import follow

EXAMPLE = ROOT / "examples" / "browser"


@pytest.fixture(scope="module")
def exported(rich_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    rich_model.save(folder / "model")
    run("task=export", "model_dir=model", "output_dir=.", cwd=folder).ok()
    return folder / "model.onnx"


def assert_agrees(model, path, prior="learned"):
    """Three streams of twelve steps in one batch, fed by the file's own metadata."""
    session = onnxruntime.InferenceSession(path)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    log = rich_log(9, seed=7)[:36].reset_index(drop=True)
    log.loc[2::7, "action"], log.loc[3::10, "timestamp"] = "juggle", np.nan
    streams = [log[start : start + 12] for start in (0, 12, 24)]
    expected = [
        follow(model.track(prior), rows)
        if about["features"]
        else list(map(model.track(prior).update, rows["action"]))
        for rows in streams
    ]
    numbers = {name: number for number, name in enumerate(about["actions"])}
    cells = log.assign(action=log["action"].map(numbers).fillna(-1), gap=log["timestamp"].diff())
    cells.loc[::12, "gap"] = np.nan
    for name, categories in about["categories"].items():
        cells[name] = cells[name].map({each: number for number, each in enumerate(categories)})
    state = np.zeros((3, about["state_width"]), np.float32)
    for position in range(12):
        rows = cells[position::12]
        inputs = {
            "action": rows["action"].to_numpy(np.int64),
            "state": state,
            "gap": rows["gap"].to_numpy(np.float32),
            "features": rows[about["features"]].to_numpy(np.float32),
        }
        taken = {each.name: inputs[each.name] for each in session.get_inputs()}
        probability, next_action, state = session.run(
            ["probability", "next_action", "next_state"], taken
        )
        for stream, beliefs in enumerate(expected):
            found = dict(zip(about["intentions"], probability[stream], strict=True))
            assert found == pytest.approx(beliefs[position].probability, abs=1e-4)
            for action, chance in beliefs[position].next_actions.items():
                assert next_action[stream, numbers[action]] == pytest.approx(chance, abs=1e-4)
    return about


def test_the_file_agrees_with_the_tracker(rich_model, exported):
    about = assert_agrees(rich_model, exported)
    assert about["features"] == ["dwell", "target"]
    assert about["thresholds"]["0.1"] == rich_model.track().threshold.probability
    assert str(ROOT).encode() not in exported.read_bytes()


class Pairs(Network):
    context = 1

    def __init__(self, n_actions):
        super().__init__()
        self.table = nn.Embedding(n_actions + 1, n_actions)

    def forward(self, tokens):
        return self.table(tokens)


class Endless(Pairs):
    context = None


def small(network):
    options = {"layers": 1} if network in ("tcn", "transformer") else {}
    trainer = {"folds": 1, "max_epochs": 2}
    return intentinf.fit(
        rich_log(18),
        model=network,
        model_options=options,
        sources=[],
        trainer=trainer,
        time_column="",
    )


@pytest.mark.parametrize("network", ["gru", "shared", "transformer", "tcn", "ngram", Pairs])
def test_every_architecture_is_exported(network, tmp_path):
    model = small(network)
    model.export(tmp_path / "model.onnx", prior=[0, 1, 2])
    assert_agrees(model, tmp_path / "model.onnx", prior=[0, 1, 2])


def test_a_network_that_reads_all_of_its_history_is_refused(tmp_path):
    with pytest.raises(intentinf.InputError, match="context"):
        small(Endless).export(tmp_path / "model.onnx")


def test_the_example_page_shows_the_trackers_belief(rich_model, exported, browser, tmp_path):
    if not (EXAMPLE / "node_modules").is_dir():
        pytest.skip("run npm install in examples/browser")
    shutil.copy(EXAMPLE / "index.html", tmp_path)
    shutil.copy(exported, tmp_path)
    (tmp_path / "node_modules").symlink_to(EXAMPLE / "node_modules")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page, tracker, errors = browser.new_page(), rich_model.track(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        for count, action in enumerate(["mix", "pour", "mix", "boil"], start=1):
            page.get_by_role("button", name=action).click()
            page.wait_for_function(
                f"document.getElementById('history').childNodes.length == {2 * count}"
            )
            shown = page.eval_on_selector_all("progress", "bars => bars.map(bar => bar.value)")
            assert shown == pytest.approx(
                list(tracker.update(action).probability.values()), abs=1e-4
            )
        page.screenshot(path=tmp_path / "page.png")
        server.shutdown()
    assert errors == []
