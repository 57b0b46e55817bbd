import json
import re
import subprocess
import sys

import pandas as pd
import pytest
from torch import nn

import intentinf
from intentinf.networks.config import NETWORKS
from intentinf.networks.interface import Network
from intentinf.recognition.storage import checksum
from tests.chains import simulate

SEQUENCES = simulate(n_train=36, n_test=6)


class Bigram(Network):
    context = 1

    def __init__(self, n_actions, scale):
        super().__init__()
        self.table, self.scale = nn.Embedding(n_actions + 1, n_actions), scale

    def forward(self, tokens):
        return self.scale * self.table(tokens)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_loaded_model_answers_as_the_saved_one(name, tmp_path):
    model = intentinf.fit(SEQUENCES, model=name, trainer={"max_epochs": 1, "folds": 2})
    model.save(tmp_path / "modèle 1")
    loaded = intentinf.load(tmp_path / "modèle 1")
    pd.testing.assert_frame_equal(loaded.predict(SEQUENCES), model.predict(SEQUENCES))
    assert loaded.track().update("cut") == model.track().update("cut")
    assert loaded.validation_score == model.validation_score


def test_a_custom_class_loads_only_when_the_caller_names_it(tmp_path):
    options = {"model_options": {"scale": 2}, "trainer": {"max_epochs": 1}}
    model = intentinf.fit(SEQUENCES, model=Bigram, **options)
    model.save(tmp_path)
    with pytest.raises(intentinf.InputError, match="Bigram"):
        intentinf.load(tmp_path)
    assert intentinf.load(tmp_path, Bigram).track().update("cut") == model.track().update("cut")


def test_a_card_cannot_make_loading_import_anything(chain_model, tmp_path):
    chain_model.save(tmp_path)
    card = json.loads((tmp_path / "model.json").read_text())
    card["network"]["options"]["_target_"] = "this.s"
    del card["checksum"]
    (tmp_path / "model.json").write_text(json.dumps(card | {"checksum": checksum(card)}))
    intentinf.load(tmp_path)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("pattern", "change", "message"),
    [
        ("arrays-*", lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        ("model.json", lambda content: content[:40], "damaged"),
        ("model.json", lambda content: content.replace(b'version": 2', b'version": 9'), "upgrade"),
        ("model.json", lambda content: content.replace(b'version": 2', b'version": 1'), "checksum"),
        (
            "model.json",
            lambda content: re.sub(rb'("cake")(,\s*)("soup")', rb"\3\2\1", content),
            "checksum",
        ),
        ("model.json", lambda content: content.replace(b'"width": 16', b'"width": 8'), "not fit"),
    ],
)
def test_a_damaged_model_is_refused(chain_model, tmp_path, pattern, change, message):
    chain_model.save(tmp_path)
    [path] = tmp_path.glob(pattern)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(intentinf.InputError, match=message):
        intentinf.load(tmp_path)


def test_saving_replaces_a_model_and_nothing_else(chain_model, tmp_path):
    intentinf.fit(SEQUENCES, model="ngram").save(tmp_path / "model")
    chain_model.save(tmp_path / "model")
    assert intentinf.load(tmp_path / "model").validation_score == chain_model.validation_score
    assert len(list((tmp_path / "model").iterdir())) == 2

    (tmp_path / "model.json").write_text('{"of": "another program"}')
    with pytest.raises(intentinf.InputError, match="other than a model"):
        chain_model.save(tmp_path)
    assert "another program" in (tmp_path / "model.json").read_text()


def test_loading_and_tracking_import_no_training_stack(chain_model, tmp_path):
    chain_model.save(tmp_path)
    program = (
        "import sys, intentinf; intentinf.load(sys.argv[1]).track(share_window=3).update('cut');"
        "print(*{name.split('.')[0] for name in sys.modules})"
    )
    imported = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).split()
    assert "torch" in imported
    heavy = {"pytorch_lightning", "hydra", "omegaconf", "cmdstanpy", "arviz", "wandb", "sklearn"}
    assert not heavy.intersection(imported)
