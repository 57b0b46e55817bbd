import json

import numpy as np
import pandas as pd
import pytest

from intentinf.data.config import KeyboardMouseSimConfig, WahSimConfig
from intentinf.data.loading import load_corpus
from intentinf.data.storage import corpus_digest
from intentinf.errors import InputError


@pytest.mark.parametrize("config", [WahSimConfig, KeyboardMouseSimConfig])
def test_the_seed_decides(config):
    first, again, other = (load_corpus(config(seed=seed)) for seed in (0, 0, 1))
    assert corpus_digest(first) == corpus_digest(again) != corpus_digest(other)
    assert first.simulated


def test_wah_sim_has_wahs_shape():
    corpus = load_corpus(WahSimConfig())
    sizes = corpus.sequences["split"].value_counts().to_dict()
    assert sizes == {"train": 300, "test1": 38, "test2": 22}
    assert 35 < corpus.actions.lengths.mean() < 45
    assert corpus.actions.lengths.max() <= 83


def test_wah_sim_speaks_wahs_vocabulary(real_data):
    metadata = json.loads((real_data / "native/wah/metadata.json").read_text())
    corpus = load_corpus(WahSimConfig(n_test2=300))
    assert set(corpus.action_names) <= set(metadata["action_predicates"])


def test_intentions_begin_alike_and_end_apart(by_id):
    corpus = load_corpus(WahSimConfig(n_train=900, n_test1=0, n_test2=0))
    sequences = list(by_id(corpus).values())

    def ceiling(part):
        """The accuracy of a lookup table on its own training data, which flatters it."""
        keys = [" ".join(part(actions)) for actions in sequences]
        return pd.crosstab(np.array(keys), corpus.labels).max(axis=1).sum() / len(keys)

    assert ceiling(lambda actions: actions[:3]) < 0.5
    assert ceiling(lambda actions: actions[-2:]) > 0.95


def test_only_the_second_test_set_mixes_goals(by_id):
    corpus = load_corpus(WahSimConfig())
    elsewhere = np.array(["[walk] <kitchentable>" in actions for actions in by_id(corpus).values()])
    assert set(corpus.sequences["split"][elsewhere]) == {"test2"}


def test_virtual_users_get_the_papers_hands():
    corpus = load_corpus(WahSimConfig(n_test1=40, n_test2=35))
    table = corpus.sequences
    for split, hand, n_users in (("test1", [1, 2, 3], 6), ("test2", [1, 5, 5], 3)):
        dealt = table[(table["split"] == split) & (table["user"] != "")]
        hands = pd.crosstab(dealt["user"], dealt["intention"])[list(corpus.intentions)]
        assert hands.to_numpy().tolist() == [hand] * n_users
    assert corpus.virtual_users
    assert set(table["user"][corpus.is_training]) == {""}


def test_keyboard_mouse_sim_has_the_studys_design():
    corpus = load_corpus(KeyboardMouseSimConfig())
    table = corpus.sequences
    assert pd.crosstab(table["user"], table["intention"]).to_numpy().tolist() == [[5] * 7] * 16
    assert set(table["user"][~corpus.is_training]) == {f"P{number}" for number in range(12, 17)}
    assert len(corpus.action_names) == 7


def test_a_bad_size_names_its_key():
    with pytest.raises(InputError, match=r"dataset\.n_train is 5"):
        WahSimConfig(n_train=5)
