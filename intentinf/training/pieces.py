"""One step's examples for many networks, padded into as few and as full pieces as pays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor

from intentinf.data.sequences import Sequences
from intentinf.networks.batches import Batcher, Padded, by_length
from intentinf.networks.dropout import N_LOTS, noise
from intentinf.recognition.cues import Cues

_ROWS_PER_CALL = 2  # at each place in time, a network takes as long as this many more rows


class Pick(NamedTuple):
    """Some examples for one network."""

    job: int
    fold: int
    examples: np.ndarray
    lots: np.ndarray  # of each one's first step; those of its other steps follow on

    def take(self, chosen: np.ndarray) -> "Pick":
        return Pick(self.job, self.fold, self.examples[chosen], self.lots[chosen])


class Piece(NamedTuple):
    """The picks of one network, or of several that run as a stack, with as many rows for each."""

    networks: list[tuple[int, int]]  # job and fold
    padded: Padded
    intentions: Tensor
    lots: Tensor


@dataclass
class Batch:
    pieces: list[Piece]
    jobs: Tensor  # of each target, piece after piece
    n_targets: np.ndarray  # by job

    def to(self, device: torch.device) -> Self:
        if device.type == "cpu":
            return self
        tensors = self.pieces, self.jobs
        if device.type == "cuda":  # A copy from ordinary memory would wait for the GPU.
            tensors = apply_to_collection(tensors, Tensor, Tensor.pin_memory)
        pieces, jobs = move_data_to_device(tensors, device)
        return replace(self, pieces=pieces, jobs=jobs)


class Costs(NamedTuple):
    """What a pass takes beyond its arithmetic, as a number of steps that take as long."""

    call: float
    unrolling: float  # for each place in time, in a stack; infinite where nothing stacks
    most_steps: int  # in one piece


class Packer:
    """An example is a sequence, or one of its prefixes with only the last action as a target."""

    def __init__(
        self, sequences: Sequences, cues: Cues, costs: Costs, n_jobs: int, *, by_prefix: bool
    ) -> None:
        self.tokens, self.labels = sequences.actions, sequences.labels
        self.costs, self.n_jobs, self.by_prefix = costs, n_jobs, by_prefix
        self.owners = self.tokens.owners if by_prefix else np.arange(len(self.tokens))
        self.lengths = self.tokens.positions + 1 if by_prefix else self.tokens.lengths
        self.batcher = Batcher(sequences, cues.for_networks)

    def pack(self, picks: Sequence[Pick], *, thinned: bool) -> Batch:
        alike = [
            part
            for pick in picks
            for group in by_length(self.lengths[pick.examples], self.costs.most_steps)
            for part in self._of_like_length(pick.take(group))
        ]
        stacks = list(self._stacks(alike))
        packed = [pick for stack in stacks for pick in stack]
        sizes = [
            len(pick.examples) if self.by_prefix else self.lengths[pick.examples].sum()
            for pick in packed
        ]
        jobs = np.repeat(np.array([pick.job for pick in packed], dtype=np.int64), sizes)
        pieces = [self._piece(stack, thinned) for stack in stacks]
        return Batch(pieces, torch.from_numpy(jobs), np.bincount(jobs, minlength=self.n_jobs))

    def _of_like_length(self, pick: Pick) -> Iterator[Pick]:
        """Cuts a pick, longest first, wherever that saves more padding than a call costs."""
        lengths = self.lengths[pick.examples]
        places = np.arange(len(lengths))
        saved = (lengths[0] - lengths) * (len(lengths) - places) - _ROWS_PER_CALL * lengths
        if saved.max() <= self.costs.call:
            yield pick
        else:
            for part in np.split(places, [saved.argmax()]):
                yield from self._of_like_length(pick.take(part))

    def _stacks(self, picks: list[Pick]) -> Iterator[list[Pick]]:
        """Joins the longest pick that is left with as many of the next as saves the most."""
        picks = sorted(picks, key=lambda pick: -self.lengths[pick.examples[0]])
        rows = np.array([len(pick.examples) for pick in picks])
        lengths = np.array([self.lengths[pick.examples[0]] for pick in picks])
        apart = self.costs.call + (rows + _ROWS_PER_CALL) * lengths
        first = 0
        while first < len(picks):
            sizes = np.arange(1, len(picks) - first + 1)
            steps = sizes * (np.maximum.accumulate(rows[first:]) + _ROWS_PER_CALL) * lengths[first]
            together = 2 * self.costs.call + self.costs.unrolling * lengths[first] + steps
            saved = np.where(steps > self.costs.most_steps, 0, apart[first:].cumsum() - together)
            size = sizes[saved.argmax()] if saved.max() > 0 else 1
            yield picks[first : first + size]
            first += size

    def _piece(self, picks: list[Pick], thinned: bool) -> Piece:
        sizes = np.array([len(pick.examples) for pick in picks])
        is_used = (np.arange(sizes.max()) < sizes[:, None]).ravel()
        examples, first_lots = np.zeros((2, len(is_used)), dtype=np.int64)
        examples[is_used] = np.concatenate([pick.examples for pick in picks])
        first_lots[is_used] = np.concatenate([pick.lots for pick in picks])
        owners, lengths = self.owners[examples], self.lengths[examples] * is_used
        padded = self.batcher.batch(self.tokens.offsets[owners], lengths, only_last=self.by_prefix)
        if thinned and padded.features.numel():
            padded = padded._replace(features=_thinned(padded.features, first_lots))
        lots = first_lots[:, None] + np.arange(lengths.max())
        networks = [(pick.job, pick.fold) for pick in picks]
        return Piece(networks, padded, *map(torch.from_numpy, (self.labels[owners], lots)))


def _thinned(features: Tensor, lots: np.ndarray) -> Tensor:
    """Any feature may be missing later: a quarter of the sequences lose all, and half lose some."""
    chances = noise(1 + features.shape[-1])[lots % N_LOTS, None]
    return features * (chances[..., 1:] < 2 * chances[..., :1] - 0.5)
