"""The networks' time to the same held-out loss: ours, and plain Lightning a network at a time.

Both train the default LSTM on the same folds and the actions alone, on one thread.
"""

import logging
import os
import time
import warnings
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping
from scipy.stats import gmean
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from experiments.real_logs import print_table, read_logs
from intentinf.data.config import WahSimConfig
from intentinf.data.loading import load_sequences
from intentinf.data.sequences import Sequences
from intentinf.networks.batches import PADDING
from intentinf.networks.config import LSTMConfig
from intentinf.training.cohorts import cohorts
from intentinf.training.config import Recipe, TrainerConfig
from intentinf.training.examples import TrainingSet
from intentinf.training.job import train

REAL_LOGS = ("captaincook_verbs", "star")
NETWORK = LSTMConfig()
BATCH, RATE, DECAY, PATIENCE, GAIN, EPOCHS = 32, 0.01, 0.1, 6, 0.002, 150  # release 0.1.0's
SAME = 1.01  # losses within this factor of the worse one's best


class Plain(LightningModule):
    """What a Lightning user would write: one pass over shuffled, padded sequences."""

    def __init__(self, n_actions: int) -> None:
        super().__init__()
        width, self.n_actions = NETWORK.width, n_actions
        self.embedding = nn.Embedding(n_actions + 1, width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        head = nn.Linear(width, width), nn.ReLU(), nn.Linear(width, n_actions)
        self.head = nn.Sequential(nn.Dropout(NETWORK.dropout), *head)
        self.started, self.curve = time.perf_counter(), list[tuple[float, float]]()

    def training_step(self, targets: Tensor) -> Tensor:
        inputs = pad(targets[:, :-1].clamp(min=0), (1, 0), value=self.n_actions)
        logits = self.head(self.lstm(self.embedding(inputs))[0])
        return cross_entropy(logits.flatten(0, 1), targets.flatten())

    def validation_step(self, targets: Tensor) -> None:
        self.log("loss", loss := self.training_step(targets), batch_size=1)
        self.curve.append((time.perf_counter() - self.started, loss.item()))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), RATE, weight_decay=DECAY)


def padded(sequences: list[np.ndarray]) -> Tensor:
    return pad_sequence([torch.as_tensor(each) for each in sequences], True, PADDING)


def so_far(curve: list) -> np.ndarray:
    """By epoch, the seconds until then and the best loss, which stay once training has stopped."""
    seconds, losses = np.transpose(curve + curve[-1:] * (EPOCHS - len(curve)))
    return np.stack([seconds, np.minimum.accumulate(losses)])


def plain(training: TrainingSet, device: str) -> np.ndarray:
    """All networks' seconds and loss, if none had gone beyond each epoch."""
    actions, labels, total = training.sequences.actions, training.sequences.labels, 0
    for label in np.unique(labels):
        seconds, losses, is_own = 0, 0, labels == label
        for held_out in training.held_out[training.held_out[:, is_own].any(axis=1)]:
            seen, new = (actions.take(is_own & part) for part in (~held_out, held_out))
            module = Plain(len(training.vocabulary))
            Trainer(
                accelerator=device,
                devices=1,
                max_epochs=EPOCHS,
                callbacks=[EarlyStopping("loss", GAIN, PATIENCE)],
                num_sanity_val_steps=0,
                logger=False,
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
            ).fit(
                module,
                DataLoader(list(seen), BATCH, shuffle=True, collate_fn=padded),
                DataLoader([padded(list(new))], batch_size=None),
            )
            taken, best = so_far(module.curve)
            seconds, losses = seconds + taken, losses + best * len(new.values)
        total = total + np.stack([seconds, losses / len(actions.values)])
    return total


def ours(training: TrainingSet, device: str, **keys: object) -> tuple[float, np.ndarray]:
    """The seconds, and by epoch the loss."""
    recipe = Recipe(asdict(NETWORK), TrainerConfig(accelerator=device, **keys))
    sequences, started, losses = training.sequences, time.perf_counter(), 0
    for cohort in cohorts(training, recipe, sequences.intentions):
        for intention, job in train(training, recipe, cohort).items():
            best = so_far([(0, point["val_loss"]) for point in job.summary["curve"]])[1]
            losses = losses + best * sequences.lengths[training.own(intention)].sum()
    return time.perf_counter() - started, losses / len(sequences.steps)


def measure(sequences: Sequences, device: str) -> tuple[float, list[str]]:
    training = TrainingSet.of(replace(sequences, steps=sequences.steps[["action"]]), Recipe())
    torch.manual_seed(0)
    ours(training, device, max_epochs=1)  # which pays for imports and for starting the device
    (whole, losses), (their_seconds, their_losses) = ours(training, device), plain(training, device)
    level = SAME * max(losses[-1], their_losses[-1])
    epochs, theirs = 1 + int(np.argmax(losses <= level)), their_seconds[their_losses <= level][0]
    seconds = ours(training, device, max_epochs=epochs)[0]
    row = [f"{level:.3f}", f"{seconds:.1f}", f"{theirs:.1f}", f"{theirs / seconds:.1f}×"]
    row += [
        f"{whole:.1f} s, {losses[-1]:.3f}",
        f"{their_seconds[-1]:.1f} s, {their_losses[-1]:.3f}",
    ]
    if device == "cuda":
        row.append(f"{ours(training, device, cuda_graphs=False)[0]:.1f} s")
    return theirs / seconds, row


def logs() -> Iterator[tuple[str, Sequences]]:
    yield "The default, simulated", load_sequences(WahSimConfig())
    if data := os.environ.get("INTENTINF_TEST_DATA"):
        paths = [path for name in REAL_LOGS for path in Path(data).glob(f"*/{name}.csv*")]
        yield from read_logs(paths).items()


def main(device: str) -> None:
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
    logging.disable(logging.INFO)
    found = {name: measure(sequences, device) for name, sequences in logs()}
    header = [f"On {device}", "Loss", "Ours, s", "Plain, s", "Speed-up", "Ours ends", "Plain ends"]
    header += ["Ours without CUDA graphs"] * (device == "cuda")
    mean = ["Geometric mean", "", "", "", f"{gmean([ratio for ratio, _ in found.values()]):.1f}×"]
    rows = [[name, *row] for name, (_, row) in found.items()]
    print_table(header, [*rows, mean + [""] * (len(header) - len(mean))])


if __name__ == "__main__":
    for each in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
        main(each)
