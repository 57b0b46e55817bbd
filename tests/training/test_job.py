import signal
from collections import Counter
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.loggers import CSVLogger

from intentinf.data.sequences import Sequences
from intentinf.errors import InputError, IntentinfError
from intentinf.networks.batches import PADDING
from intentinf.networks.config import LSTMConfig
from intentinf.training.config import Recipe, TrainerConfig
from intentinf.training.examples import Examples, TrainingSet
from intentinf.training.fitting import check_recipe, networks_of, train_all
from intentinf.training.job import CHECKPOINT, train
from intentinf.training.pieces import Costs
from tests.chains import simulate

COSTS = Costs(call=200, unrolling=5, most_steps=16_384)
SEQUENCES = simulate(n_train=60, n_test=6)


def recipe(**trainer):
    keys = TrainerConfig.keys_of({"accelerator": "cpu", **trainer})
    return Recipe(asdict(LSTMConfig(width=16)), TrainerConfig(**keys))


def trained(recipe, folder=None, intention="tea", sequences=SEQUENCES):
    networks, summary = train(TrainingSet.of(sequences, recipe), recipe, (intention,), folder)[
        intention
    ]
    return torch.cat([each.flatten() for each in networks.parameters()]).tolist(), summary


def at_epoch(epoch, act):
    return [LambdaCallback(on_train_epoch_end=lambda run, _: run.current_epoch == epoch and act())]


def test_training_stops_early_and_keeps_the_best_weights():
    overfitting = recipe(learning_rate=0.05, rate_decay=0, patience=6)
    losses = [point["val_loss"] for point in trained(overfitting, intention="cake")[1]["curve"]]
    assert len(losses) < overfitting.trainer.max_epochs
    assert losses[-1] > min(losses) + 0.01

    training = TrainingSet.of(SEQUENCES, overfitting)
    networks = networks_of(training, train_all(training, overfitting)).eval().requires_grad_(False)
    evidence = [
        networks.with_only(job[fold] for job in networks.jobs).read(training.sequences.take(own))[
            :, 0, 0
        ]
        for fold, own in enumerate(training.held_out & (training.sequences.labels == 0))
    ]
    assert -np.concatenate(evidence).mean() == pytest.approx(min(losses), abs=1e-5)


class Killed(BaseException):
    pass


def kill():
    raise Killed


@pytest.mark.parametrize(
    ("damage", "keys"),
    [(None, {}), ("cut", {}), ("flipped", {}), (None, {"learning_rate": 0.05, "max_epochs": 99})],
)
def test_an_interrupted_job_ends_as_an_unbroken_one(tmp_path, damage, keys, caplog):
    keys = {"max_epochs": 7, "batch_size": 4, "checkpoint_seconds": 0} | keys
    weights, unbroken = trained(recipe(**keys), tmp_path / "unbroken")
    with pytest.raises(Killed):
        trained(recipe(**keys, callbacks=at_epoch(unbroken["epochs"] - 2, kill)), tmp_path)
    content = bytearray((tmp_path / CHECKPOINT).read_bytes())
    if damage == "flipped":
        content[content.index(b"best_weights")] ^= 1
    (tmp_path / CHECKPOINT).write_bytes(content[:999] if damage == "cut" else content)

    with caplog.at_level("INFO", logger="intentinf"):
        resumed_weights, resumed = trained(recipe(**keys), tmp_path)
    assert ("damaged" if damage else "Going on") in caplog.text
    assert resumed["curve"] == unbroken["curve"]
    assert resumed_weights == weights


def test_ctrl_c_reaches_the_caller_and_works_again_afterwards():
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        trained(recipe(callbacks=at_epoch(0, lambda: signal.raise_signal(signal.SIGINT))))
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_diverging_loss_fails_and_leaves_no_weights(tmp_path):
    with pytest.raises(IntentinfError, match="NaN"):
        trained(recipe(learning_rate=1e30), tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_seed_decides_the_weights():
    def weights(seed):
        return trained(replace(recipe(max_epochs=2, gradient_clip_val=1), seed=seed))[0]

    assert weights(1) == weights(1) != weights(2)


def test_lightnings_arguments_and_loggers_pass_through(tmp_path):
    steps = []
    count = LambdaCallback(on_train_end=lambda run, _: steps.append(run.global_step))
    keys = {"max_epochs": 3, "batch_size": 2, "limit_train_batches": 4, "callbacks": [count]}
    _, summary = trained(recipe(**keys, logger=CSVLogger(tmp_path, "", "")))
    assert steps == [12]
    logged = pd.read_csv(tmp_path / "metrics.csv")["val_loss"].dropna()
    assert logged.tolist() == pytest.approx([point["val_loss"] for point in summary["curve"]])


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"max_epoch": 3}, "trainer.max_epoch"), ({"callbacks": [3]}, "callbacks")],
)
def test_what_lightning_would_not_take_is_refused_before_training(keys, message):
    with pytest.raises(InputError, match=message):
        check_recipe(recipe(**keys))


@pytest.mark.parametrize("kind", ["sequences", "prefixes"])
def test_an_epoch_has_each_training_action_as_a_target_once(kind):
    settings = recipe(examples=kind, batch_size=7)
    training = TrainingSet.of(SEQUENCES, settings)
    found = Counter(
        (*network, *inputs[1 : step + 1].tolist(), targets[step].item())
        for batch in Examples(training, settings, SEQUENCES.intentions, COSTS).train_dataloader()
        for networks, padded, *_ in batch.pieces
        for network, inputs, targets in zip(
            np.repeat(networks, len(padded.tokens) // len(networks), axis=0).tolist(),
            padded.tokens,
            padded.targets,
            strict=True,
        )
        for step in np.flatnonzero(targets != PADDING)
    )
    assert found == Counter(
        (job, fold, *sequence[: step + 1])
        for fold, held_out in enumerate(training.held_out)
        for job in range(3)
        for sequence in training.sequences.actions.take(
            ~held_out & (training.sequences.labels == job)
        )
        for step in range(len(sequence))
    )


def test_one_long_sequence_does_not_pad_a_whole_batch():
    actions = [["stir"] * length for length in [20_000, *[10] * 20]]
    rows = [{"sequence_id": str(n), "intention": "tea", "split": "train"} for n in range(21)]
    settings = recipe(folds=0, batch_size=32)
    training = TrainingSet.of(Sequences.from_lists("long", actions, rows, ("tea",)), settings)
    [batch] = Examples(training, settings, ("tea",), COSTS).train_dataloader()
    assert sum(piece.padded.tokens.numel() for piece in batch.pieces) == 20_200


@pytest.mark.gpu
def test_the_gpu_is_used_and_reaches_the_cpus_loss(chain_sequences):
    _, on_gpu = trained(recipe(accelerator="auto"), sequences=chain_sequences)
    _, on_cpu = trained(recipe(), sequences=chain_sequences)
    assert on_gpu["device"] == "cuda"
    assert on_gpu["val_loss"] == pytest.approx(on_cpu["val_loss"], abs=0.03)
