"""One epoch on simulated data of WAH's size: ours, plain Lightning, and an example per prefix.

All train the same LSTM of width 128 with Adam at batch size 32, on the same number of threads.
"""

import logging
import time
import warnings
from dataclasses import asdict

import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import LambdaCallback
from torch.nn.functional import cross_entropy, pad
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from experiments.real_logs import print_table
from intentinf.data.config import WahSimConfig
from intentinf.data.loading import load_sequences
from intentinf.data.sequences import Vocabulary
from intentinf.errors import InputError
from intentinf.networks.batches import PADDING
from intentinf.networks.building import build
from intentinf.networks.config import LSTMConfig
from intentinf.networks.interface import Network
from intentinf.training.config import Recipe, TrainerConfig
from intentinf.training.examples import TrainingSet
from intentinf.training.job import train

NETWORK = asdict(LSTMConfig(width=128, dropout=0))
SEQUENCES, BATCH, RATE, EPOCHS, LONGEST = 1375, 32, 3e-3, 12, 83


class Plain(LightningModule):
    """What a Lightning user would write: shuffled batches, padded to their longest sequence."""

    def __init__(self, n_actions):
        super().__init__()
        self.n_actions, self.moments = n_actions, []
        self.network = build(NETWORK, Network, n_actions)

    def training_step(self, targets):
        inputs = pad(targets[:, :-1].clamp(min=0), (1, 0), value=self.n_actions)
        logits = self.network(inputs)
        return cross_entropy(logits.flatten(0, 1), targets.flatten())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), RATE)

    def on_train_epoch_start(self):
        self.moments.append(time.perf_counter())

    def on_train_end(self):
        self.moments.append(time.perf_counter())


class PerPrefix(Plain):
    """The paper's way: each prefix is an example, padded to the longest episode."""

    def training_step(self, prefixes):
        inputs = pad(prefixes[:, :-1].clamp(min=0), (1, 0), value=self.n_actions)
        hidden = self.network.read(pad(inputs, (0, LONGEST - inputs.shape[1])))
        last = torch.arange(len(prefixes)), (prefixes != PADDING).sum(1) - 1
        return cross_entropy(self.network.output(hidden[last]), prefixes[last])


def padded(sequences):
    return pad_sequence([torch.as_tensor(each) for each in sequences], True, PADDING)


def with_lightning(module, examples, accelerator, epochs):
    loader = DataLoader(examples, BATCH, shuffle=True, collate_fn=padded)
    Trainer(max_epochs=epochs, accelerator=accelerator, devices=1, barebones=True).fit(
        module, loader
    )
    return np.median(np.diff(module.moments))


def measure(accelerator, threads, precision="32-true"):
    torch.set_num_threads(threads)
    sequences = load_sequences(WahSimConfig(n_train=3 * SEQUENCES, n_test1=900, n_test2=0))
    sequences = sequences.among(("put_fridge",))
    vocabulary = Vocabulary.of_training(sequences)
    training, held_out = (
        vocabulary.encode(sequences.take(part)).actions
        for part in (sequences.is_training, ~sequences.is_training)
    )

    def held_out_loss(network):
        judge = Plain(len(vocabulary))
        judge.network = network.cpu()
        with torch.no_grad():
            return f"{judge.training_step(padded(held_out)):.3f}"

    torch.manual_seed(0)
    moments = []
    clock = LambdaCallback(on_train_epoch_end=lambda *_: moments.append(time.perf_counter()))
    settings = TrainerConfig(EPOCHS, BATCH, RATE, weight_decay=0, folds=0, accelerator=accelerator)
    settings.precision, settings.callbacks = precision, [clock]
    recipe = Recipe(NETWORK, settings)
    [ours], _ = train(TrainingSet.of(sequences, recipe), recipe, "put_fridge")
    seconds, plain = np.median(np.diff(moments)), Plain(len(vocabulary))
    plain_seconds = with_lightning(plain, list(training), accelerator, EPOCHS)
    prefixes = [tokens[: k + 1] for tokens in training for k in range(len(tokens))]
    prefix_seconds = with_lightning(PerPrefix(len(vocabulary)), prefixes, accelerator, 1)
    return [
        f"{seconds:.3f} s",
        f"{plain_seconds:.3f} s ({plain_seconds / seconds:.1f}×)",
        f"{prefix_seconds:.1f} s ({prefix_seconds / seconds:.0f}×)",
        f"{held_out_loss(ours)} / {held_out_loss(plain.network)}",
    ]


def main():
    warnings.filterwarnings("ignore", module="pytorch_lightning")
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    on_gpu = measure("cuda", 1) if torch.cuda.is_available() else ["not measured"] * 4
    try:
        in_bf16 = measure("cpu", 1, "bf16-mixed")
    except InputError:
        in_bf16 = ["not on this processor"] * 4
    print_table(
        ["Device", "Ours", "Plain Lightning", "Example per prefix", "Held-out loss, ours / plain"],
        [
            *([f"CPU, threads={n}", *measure("cpu", n)] for n in (1, 2)),
            ["CPU, threads=1, ours in `bf16-mixed`", *in_bf16],
            ["GPU", *on_gpu],
        ],
    )


if __name__ == "__main__":
    main()
