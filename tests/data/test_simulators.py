import json

import numpy as np
import pandas as pd
import pytest

from intentinf.data.config import KeyboardMouseSimConfig, WahSimConfig
from intentinf.data.loading import load_sequences
from intentinf.data.sequences_file import sequences_digest
from intentinf.errors import InputError


@pytest.mark.parametrize("config", [WahSimConfig, KeyboardMouseSimConfig])
def test_the_seed_decides(config):
    first, again, other = (load_sequences(config(seed=seed)) for seed in (0, 0, 1))
    assert sequences_digest(first) == sequences_digest(again) != sequences_digest(other)
    assert first.simulated


def test_wah_sim_has_wahs_shape():
    sequences = load_sequences(WahSimConfig())
    sizes = sequences.table["split"].value_counts().to_dict()
    assert sizes == {"train": 300, "test1": 38, "test2": 22}
    assert 35 < sequences.actions.lengths.mean() < 45
    assert sequences.actions.lengths.max() <= 83


def test_wah_sim_speaks_wahs_vocabulary(real_data):
    metadata = json.loads((real_data / "native/wah/metadata.json").read_text())
    sequences = load_sequences(WahSimConfig(n_test2=300))
    assert set(sequences.action_names) <= set(metadata["action_predicates"])


def test_intentions_begin_alike_and_end_apart(by_id):
    sequences = load_sequences(WahSimConfig(n_train=900, n_test1=0, n_test2=0))

    def ceiling(part):
        """The accuracy of a lookup table on its own training data, which flatters it."""
        keys = [" ".join(part(actions)) for actions in by_id(sequences).values()]
        return pd.crosstab(np.array(keys), sequences.labels).max(axis=1).sum() / len(keys)

    assert ceiling(lambda actions: actions[:3]) < 0.5
    assert ceiling(lambda actions: actions[-2:]) > 0.95


def test_only_the_second_test_set_mixes_goals(by_id):
    sequences = load_sequences(WahSimConfig())
    elsewhere = np.array(
        ["[walk] <kitchentable>" in actions for actions in by_id(sequences).values()]
    )
    assert set(sequences.table["split"][elsewhere]) == {"test2"}


def test_virtual_users_get_the_papers_hands():
    sequences = load_sequences(WahSimConfig(n_test1=40, n_test2=35))
    table = sequences.table
    for split, hand, n_users in (("test1", [1, 2, 3], 6), ("test2", [1, 5, 5], 3)):
        dealt = table[(table["split"] == split) & (table["user"] != "")]
        hands = pd.crosstab(dealt["user"], dealt["intention"])[list(sequences.intentions)]
        assert hands.to_numpy().tolist() == [hand] * n_users
    assert sequences.virtual_users
    assert set(table["user"][sequences.is_training]) == {""}


def test_keyboard_mouse_sim_has_the_studys_design():
    sequences = load_sequences(KeyboardMouseSimConfig())
    table = sequences.table
    assert pd.crosstab(table["user"], table["intention"]).to_numpy().tolist() == [[5] * 7] * 16
    assert set(table["user"][~sequences.is_training]) == {f"P{number}" for number in range(12, 17)}
    assert len(sequences.action_names) == 7


def test_a_bad_size_names_its_key():
    with pytest.raises(InputError, match=r"dataset\.n_train is 5"):
        WahSimConfig(n_train=5)
