import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO, StringIO

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from torch import nn

import intentinf
from intentinf.networks.interface import Network
from intentinf.recognition.serving import serve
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


def opened(path):
    session = onnxruntime.InferenceSession(path)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    return session, about


def assert_agrees(model, path, prior="learned", n_streams=3):
    """Streams of twelve steps in one batch, fed by the file's own metadata."""
    session, about = opened(path)
    log = rich_log(9, seed=7)[: 12 * n_streams].reset_index(drop=True)
    log.loc[2::7, "action"], log.loc[3::10, "timestamp"] = "juggle", np.nan
    streams = [log[start : start + 12] for start in range(0, len(log), 12)]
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
    state = np.zeros((n_streams, about["state_width"]), np.float32)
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


class OwnCell(Network):
    def __init__(self, n_actions):
        super().__init__()
        self.table, self.cell = nn.Embedding(n_actions + 1, 4), nn.LSTMCell(4, n_actions)

    def forward(self, tokens):
        state, outputs = None, []
        for column in tokens.T:
            state = self.cell(self.table(column), state)
            outputs.append(state[0])
        return torch.stack(outputs, dim=1)

    def step(self, state, action):
        state = self.cell(self.table(action), state)
        return state[0], state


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


def test_a_network_with_its_own_step_is_exported_and_its_state_saved(tmp_path):
    model = small(OwnCell)
    model.export(tmp_path / "model.onnx")
    assert_agrees(model, tmp_path / "model.onnx", n_streams=1)
    tracker = model.track()
    tracker.update("cut")
    assert model.track(state=tracker.state()).update("mix") == tracker.update("mix")


def test_a_network_that_reads_all_of_its_history_is_refused_before_anything_is_lost(tmp_path):
    model, lines = small(Endless), BytesIO(b'{"action": "cut"}')
    with pytest.raises(intentinf.InputError, match="context"):
        model.export(tmp_path / "model.onnx")
    with pytest.raises(intentinf.InputError, match="context"):
        serve(model.sessions(), lines, StringIO(), 10, tmp_path / "open.jsonl")
    assert lines.tell() == 0


def test_every_route_agrees_on_a_real_log_with_features(real_data, tmp_path):
    log = pd.read_csv(real_data / "rich" / "kasteren.csv.gz").sort_values(["sequence_id", "step"])
    model = intentinf.fit(log, feature_columns=["hour"], trainer={"folds": 1})
    model.export(tmp_path / "model.onnx")
    (session, about), test = opened(tmp_path / "model.onnx"), log[log["split"] == "test"]
    numbers = {name: number for number, name in enumerate(about["actions"])}
    tracked, restored, exported = [], [], []
    for _, rows in test.groupby("sequence_id", sort=False):
        tracker, state = model.track(), np.zeros((1, about["state_width"]), np.float32)
        for row in rows.assign(gap=rows["timestamp"].diff()).itertuples():
            for own, found in ((model.track(state=tracker.state()), restored), (tracker, tracked)):
                belief = own.update(row.action, time=row.timestamp, features={"hour": row.hour})
                found.append(list(belief.probability.values()))
            inputs = {
                "action": np.array([numbers.get(row.action, -1)]),
                "gap": np.float32([row.gap]),
                "features": np.float32([[row.hour]]),
            }
            probability, state = session.run(
                ["probability", "next_state"], inputs | {"state": state}
            )
            exported.append(probability[0])
    together = model.sessions().update(
        test["sequence_id"], test["action"], time=test["timestamp"], features=test[["hour"]]
    )
    predicted = model.predict(test, fractions="each", sampler="none")["probability"]
    assert restored == tracked
    for found in (exported, together.probability, predicted):
        np.testing.assert_allclose(np.ravel(found), np.ravel(tracked), atol=1e-4)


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
