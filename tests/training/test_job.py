import signal
from collections import Counter
from dataclasses import asdict, replace

import numpy as np
import pytest

from intentinf.data.ragged import Ragged
from intentinf.errors import IntentinfError
from intentinf.networks.batches import PADDING
from intentinf.networks.config import LSTMConfig
from intentinf.training.assembly import assemble
from intentinf.training.config import Recipe, TrainerConfig
from intentinf.training.examples import Examples
from intentinf.training.fitting import train_all
from intentinf.training.job import CHECKPOINT, train
from intentinf.training.study import WEIGHTS, Study
from tests.chains import simulate

CORPUS = simulate(n_train=60, n_test=6)


def recipe(**trainer):
    return Recipe(asdict(LSTMConfig(width=16)), TrainerConfig(**{"accelerator": "cpu", **trainer}))


def test_training_stops_early_and_keeps_the_best_weights(tmp_path):
    overfitting = recipe(learning_rate=0.05)
    folders = train_all(CORPUS, overfitting, tmp_path)
    summary = train(CORPUS, overfitting, "cake", folders["cake"])
    losses = [point["val_loss"] for point in summary["curve"]]
    assert len(losses) < overfitting.trainer.max_epochs
    assert losses[-1] > min(losses) + 0.01

    study, ensemble = Study.of(CORPUS, overfitting), assemble(CORPUS, overfitting, folders)
    evidence = [
        ensemble.parts.ensemble.of_fold(fold).evidence(study.tokens.take(own))[:, 0]
        for fold, own in enumerate(study.held_out & (study.labels == 0))
    ]
    assert -np.concatenate(evidence).mean() == pytest.approx(min(losses), abs=1e-5)


class Killed(BaseException):
    pass


def kill_at(epoch):
    def on_epoch(point):
        if point["epoch"] == epoch:
            raise Killed

    return on_epoch


@pytest.mark.parametrize("damage", [None, "cut", "flipped"])
def test_an_interrupted_job_ends_as_an_unbroken_one(tmp_path, damage, caplog):
    settings = recipe(max_epochs=7, batch_size=4, checkpoint_seconds=0)
    unbroken = train(CORPUS, settings, "tea", tmp_path / "unbroken")
    with pytest.raises(Killed):
        train(CORPUS, settings, "tea", tmp_path, kill_at(4))
    content = bytearray((tmp_path / CHECKPOINT).read_bytes())
    if damage == "flipped":
        content[content.index(b"best_weights")] ^= 1
    (tmp_path / CHECKPOINT).write_bytes(content[:999] if damage == "cut" else content)

    with caplog.at_level("INFO", logger="intentinf"):
        resumed = train(CORPUS, settings, "tea", tmp_path)
    assert ("damaged" if damage else "Going on") in caplog.text
    assert resumed["curve"] == unbroken["curve"]
    assert (tmp_path / WEIGHTS).read_bytes() == (tmp_path / "unbroken" / WEIGHTS).read_bytes()


def test_ctrl_c_reaches_the_caller_and_works_again_afterwards(tmp_path):
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(CORPUS, recipe(), "tea", tmp_path, lambda _: signal.raise_signal(signal.SIGINT))
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_diverging_loss_fails_and_leaves_no_weights(tmp_path):
    with pytest.raises(IntentinfError, match="NaN"):
        train(CORPUS, recipe(learning_rate=1e30), "tea", tmp_path)
    assert not (tmp_path / WEIGHTS).exists()


def test_the_seed_decides_the_weights(tmp_path):
    def weights(seed):
        train(
            CORPUS, replace(recipe(max_epochs=2, gradient_clip_val=1), seed=seed), "tea", tmp_path
        )
        return (tmp_path / WEIGHTS).read_bytes()

    assert weights(1) == weights(1) != weights(2)


@pytest.mark.parametrize("kind", ["sequences", "prefixes"])
def test_an_epoch_has_each_training_action_as_a_target_once(kind):
    settings = recipe(examples=kind, batch_size=7)
    study = Study.of(CORPUS, settings)
    examples = Examples(study.tokens, study.labels, study.held_out, 6, settings.trainer)
    examples.place("cpu")
    found = Counter(
        (batch.fold, *inputs[1 : step + 1].tolist(), targets[step].item())
        for batches in examples.epoch(seed=0)
        for batch in batches
        for inputs, targets in zip(batch.inputs, batch.targets, strict=True)
        for step in np.flatnonzero(targets != PADDING)
    )
    assert found == Counter(
        (fold, *sequence[: step + 1])
        for fold, held_out in enumerate(study.held_out)
        for sequence in study.tokens.take(~held_out)
        for step in range(len(sequence))
    )


def test_one_long_sequence_does_not_pad_a_whole_batch():
    tokens = Ragged.from_sequences([np.zeros(n, int) for n in [20_000, *[10] * 20]])
    examples = Examples(tokens, np.zeros(21, int), np.zeros((1, 21), bool), 6, TrainerConfig())
    examples.place("cpu")
    [batches] = examples.epoch(seed=0)
    assert sum(batch.inputs.numel() for batch in batches) == len(tokens.values)


@pytest.mark.gpu
def test_the_gpu_is_used_and_reaches_the_cpus_loss(tmp_path, chain_corpus):
    on_gpu = train(chain_corpus, recipe(accelerator="auto"), "tea", tmp_path)
    on_cpu = train(chain_corpus, recipe(), "tea", tmp_path)
    assert on_gpu["device"] == "cuda"
    assert on_gpu["val_loss"] == pytest.approx(on_cpu["val_loss"], abs=0.03)
