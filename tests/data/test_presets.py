"""The published data sets, on files that the tests write in their layouts."""

import hashlib
import json
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from random import Random

import pandas as pd
import pytest

from intentinf.data.config import (
    DATASETS,
    WAH_ACTIVITIES,
    BreakfastConfig,
    CaptainCookConfig,
    KeyboardMouseConfig,
    KeyboardMouseSimConfig,
    WahConfig,
)
from intentinf.data.loading import load_sequences
from intentinf.data.presets import captaincook, wah
from intentinf.data.presets.wah_sim import simulate_episode
from intentinf.errors import InputError, IntentinfError


@pytest.mark.parametrize(
    ("name", "hint"),
    [("wah", "watch_data.zip"), ("breakfast", "github.com"), ("events", "CSV")],
)
def test_a_missing_path_says_what_to_get(name, hint):
    with pytest.raises(InputError, match=rf"needs dataset\.path.*{hint}"):
        load_sequences(DATASETS[name]())


@pytest.fixture
def episodes(tmp_path):
    """Simulated episodes by name, written to tmp_path/watch_data in WAH's layout."""
    rng = Random(0)
    (tmp_path / "watch_data").mkdir()
    written = {}
    for part, suffix in (("train", ""), ("test", ""), ("new_test", "_0")):
        listing = []
        for activity in WAH_ACTIVITIES * 6:
            name = f"logs_agent_{len(written)}_{activity}{suffix}"
            written[name] = simulate_episode(activity, rng)
            steps = [[f"{action} (413) <coffeetable> (211)", 7] for action in written[name]]
            graphs = [[{"id": 1, "name": "character"}]] * len(steps)
            listing.append({"graphs": graphs, "name": name, "valid_action_with_walk": steps})
        path = tmp_path / "watch_data" / f"gather_data_actiongraph_{part}.json"
        path.write_text(json.dumps({f"{part}_data": listing}))
    return written


def test_wah_from_its_zip_and_its_folder(tmp_path, episodes, by_id):
    archive = shutil.make_archive(tmp_path / "watch_data", "zip", tmp_path, "watch_data")
    for path in (archive, tmp_path, tmp_path / "watch_data"):
        assert by_id(load_sequences(WahConfig(path=str(path), all_activities=True))) == episodes
    sequences = load_sequences(WahConfig(path=archive))
    assert sequences.intentions == ("put_fridge", "put_dishwasher", "read_book")
    users = sequences.table.query("user != ''").groupby("split")["user"].nunique()
    assert users.to_dict() == {"test1": 2, "test2": 1}
    assert sequences.notes[0].startswith("train, put_fridge: 6 episodes (published 1,375)")


def test_wah_is_read_once_until_it_changes(tmp_path, episodes, monkeypatch, by_id):
    config = WahConfig(path=str(tmp_path))
    first = load_sequences(config)
    with monkeypatch.context() as patch:
        patch.delattr(wah.ijson, "items")
        assert by_id(load_sequences(config)) == by_id(first)
    file = tmp_path / "watch_data/gather_data_actiongraph_test.json"
    file.write_text(file.read_text()[:5000])
    with pytest.raises(InputError, match=r"actiongraph_test\.json.*cut off"):
        load_sequences(config)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"other": []}, "no episodes in"),
        ({"test_data": [{"name": "logs_agent_1_read_book"}]}, "episode 1: expected"),
        ({"test_data": [{"name": "x", "valid_action_with_walk": []}]}, "'x' names none of"),
    ],
)
def test_wah_in_another_layout_is_refused(tmp_path, episodes, content, words):
    (tmp_path / "watch_data/gather_data_actiongraph_test.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=words):
        load_sequences(WahConfig(path=str(tmp_path)))


def test_keyboard_mouse(tmp_path, by_id):
    simulated = by_id(load_sequences(KeyboardMouseSimConfig(n_repeats=2)))
    rows = [(*name.split("-"), action) for name, steps in simulated.items() for action in steps]
    rows.append(("P01", "Custom rule", "1", "bold"))
    path = tmp_path / "study.csv"
    pd.DataFrame(rows, columns=["Participant", "Rule", "Round", "Action"]).to_csv(path, index=False)
    with pytest.raises(InputError, match="repetition_column"):
        load_sequences(KeyboardMouseConfig(path=str(path)))
    sequences = load_sequences(KeyboardMouseConfig(path=str(path), repetition_column="round"))
    assert {name.replace("/", "-"): steps for name, steps in by_id(sequences).items()} == simulated
    assert set(sequences.table["user"][~sequences.is_training]) == {f"P{n}" for n in range(12, 17)}
    assert "Left out 1 row whose rule has 'custom' in it." in sequences.notes


def test_breakfast_counts_a_performance_once(tmp_path, by_id):
    names = ["SIL", "take_cup", "take_cup", "pour", "SIL"]
    labels = "".join(f'<MotionLabel name="{name}"/>' for name in names)
    for user in ("P03", "P16", "P29"):
        for view in ("cam01_{}_tea", "webcam01_{}_tea", "cam01_{}_milk"):
            (tmp_path / f"{user}_{view.format(user)}.xml").write_text(f"<All>{labels}</All>")
    sequences = load_sequences(BreakfastConfig(path=str(tmp_path), fold=2))
    assert list(by_id(sequences).values()) == [["take_cup", "pour"]] * 6
    assert set(sequences.table["user"][~sequences.is_training]) == {"P16"}


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder with two small files in CaptainCook4D's layout, served on loopback."""
    steps = [
        {"start_time": start, "description": text}
        for start, text in ((9.0, "Stir -Stir the egg"), (-1, "Cut-Cut it"), (2, "pour-Pour 1 egg"))
    ]
    recordings = {
        f"1_{n}": {"activity_name": "AB"[n % 2], "person_id": n, "steps": steps} for n in range(5)
    }
    splits = {"train": ["1_0", "1_1"], "val": ["1_2", "1_3"], "test": ["1_4"]}
    for name, content in ((captaincook.STEPS, recordings), (captaincook.SPLITS, splits)):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(json.dumps(content))
        checksum = hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()
        monkeypatch.setitem(captaincook.SHA256, name, checksum)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(captaincook, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield tmp_path
        server.shutdown()


def test_captaincook_is_downloaded_once(served, by_id):
    expected = {f"1_{number}": ["pour", "stir"] for number in range(5)}
    assert by_id(load_sequences(CaptainCookConfig())) == expected
    assert by_id(load_sequences(CaptainCookConfig(path=str(served)))) == expected
    (served / captaincook.STEPS).unlink()
    assert by_id(load_sequences(CaptainCookConfig())) == expected


def test_captaincook_refuses_a_changed_or_missing_download(served):
    (served / captaincook.STEPS).write_text("{}")
    with pytest.raises(IntentinfError, match="checksum differs"):
        load_sequences(CaptainCookConfig())
    (served / captaincook.STEPS).unlink()
    with pytest.raises(IntentinfError, match=r"Could not download.*dataset\.path"):
        load_sequences(CaptainCookConfig())
