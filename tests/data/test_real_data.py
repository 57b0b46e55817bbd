"""Other people's files give the counts that are known for them."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from intentinf.data.config import WAH_ACTIVITIES, BreakfastConfig, CaptainCookConfig, EventsConfig
from intentinf.data.loading import load_sequences
from intentinf.data.presets import captaincook, wah
from intentinf.data.sequences_file import sequences_digest
from intentinf.reporting.description import describe


@pytest.mark.parametrize(
    ("name", "sizes", "lengths", "repeats"),
    [
        ("breakfast", (383, 120, 10, 47), (1, 4, 23), "61 of 120"),
        ("captaincook_verbs", (288, 96, 24, 84), (5, 14, 25), "of 96"),
        ("egtea", (64, 22, 7, 106), (31, 89, 508), "of 22"),
        ("miniwob_email", (1117, 492, 4, 53), (1, 4, 24), "376 of 492"),
        ("wah_agent_runs", (175, 75, 5, 90), (5, 38, 99), "of 75"),
    ],
)
def test_event_files(real_data, name, sizes, lengths, repeats):
    sequences = load_sequences(EventsConfig(path=str(real_data / "events" / f"{name}.csv")))
    training = sequences.is_training
    found = (
        training.sum(),
        (~training).sum(),
        len(sequences.intentions),
        len(sequences.action_names),
    )
    assert found == sizes
    assert np.quantile(sequences.actions.lengths, [0, 0.5, 1]) == pytest.approx(lengths, abs=0.5)
    assert describe(sequences).endswith(repeats)


@pytest.mark.parametrize(
    ("config", "native", "events"),
    [
        (BreakfastConfig, "breakfast_segmentation.tar.gz", "breakfast.csv"),
        (CaptainCookConfig, "captaincook", "captaincook_verbs.csv"),
    ],
)
def test_native_files_agree_with_the_event_files(real_data, config, native, events):
    ours = load_sequences(config(path=str(real_data / "native" / native)))
    theirs = load_sequences(EventsConfig(path=str(real_data / "events" / events)))
    assert sequences_digest(replace(ours, steps=ours.steps[["action"]])) == sequences_digest(theirs)


def test_captaincooks_gaps_are_those_of_its_event_file(real_data):
    ours = load_sequences(CaptainCookConfig(path=str(real_data / "native/captaincook")))
    theirs = load_sequences(EventsConfig(path=str(real_data / "rich/captaincook_timed.csv.gz")))
    np.testing.assert_allclose(ours.steps["gap"], theirs.steps["gap"], atol=0.011)


def test_the_pinned_checksums_are_those_of_the_real_files(real_data):
    for name, checksum in captaincook.SHA256.items():
        content = (real_data / "native/captaincook" / Path(name).name).read_bytes()
        assert hashlib.sha256(content).hexdigest() == checksum


def test_xes_logs(real_data):
    folder = real_data / "native/xes"
    config = EventsConfig(path=str(folder / "roadtraffic100traces.xes"))
    fines = load_sequences(config, for_training=False)
    assert (len(fines), len(fines.actions.values)) == (100, 390)
    config = EventsConfig(path=str(folder / "06_bpic2013_closed.xes.gz"), intention_column="impact")
    problems = load_sequences(config)
    assert (len(problems), len(problems.actions.values)) == (1487, 6660)
    assert problems.intentions == ("High", "Low", "Major", "Medium")


def test_wahs_official_episode_names_give_the_published_counts(real_data, tmp_path):
    episodes = pd.read_csv(real_data / "native/wah/episodes.csv.gz")
    for part, rows in episodes.groupby("split"):
        listing = pd.DataFrame({"name": rows["sequence_id"]})
        listing["valid_action_with_walk"] = [[["[walk] <kitchen> (1)"]] * 2] * len(rows)
        text = f'{{"{part}_data": {listing.to_json(orient="records")}}}'
        (tmp_path / f"gather_data_actiongraph_{part}.json").write_text(text)
    table = load_sequences(wah.WahConfig(path=str(tmp_path), all_activities=True)).table
    counts = pd.crosstab(table["split"], table["intention"])[list(WAH_ACTIVITIES)]
    assert {split: tuple(row) for split, *row in counts.itertuples()} == wah.PUBLISHED_EPISODES
    users = table[table["user"] != ""].groupby("split")["user"].nunique()
    assert users.to_dict() == {"test1": 92, "test2": 9}
