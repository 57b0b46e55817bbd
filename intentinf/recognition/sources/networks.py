"""The next-action networks as a source."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from intentinf.bayes.evidence import NETWORK
from intentinf.data.sequences import Sequences
from intentinf.networks.batches import PADDING, Batcher, Padded, by_length
from intentinf.networks.building import build
from intentinf.networks.interface import Network, Stream
from intentinf.recognition.cues import Cues
from intentinf.recognition.sources.interface import Observation, Source

_LOGITS_PER_BATCH = 400_000  # small enough to stay in the processor's cache


def new_network(
    description: Mapping[str, Any], n_actions: int, n_intentions: int, cues: Cues
) -> Network:
    sizes = {"n_intentions": n_intentions, "n_features": len(cues.scale_of_value)}
    return build(description, Network, n_actions, **sizes)


class Networks(Source):
    """`jobs[job][fold]`: a job per intention, or one shared. The folds' logits are averaged."""

    names = (NETWORK,)

    def __init__(
        self, n_actions: int, n_intentions: int, cues: Cues, jobs: Sequence[Sequence[Network]]
    ) -> None:
        super().__init__()
        self.n_actions, self.n_intentions, self.jobs = n_actions, n_intentions, jobs
        self.cues = cues
        self.weights = nn.ModuleList(map(nn.ModuleList, jobs))

    def of_fold(self, fold: int) -> Self:
        return type(self)(
            self.n_actions, self.n_intentions, self.cues, [[job[fold]] for job in self.jobs]
        )

    def fit(self, sequences: Sequences) -> None:
        """They come trained, by jobs of their own."""

    def start(self) -> tuple[Tensor, Any]:
        """A state begins with streams × intentions × actions log probabilities of what follows."""
        levels = torch.zeros_like(self.cues.cue_of_scale)[None]
        memory = self._stream.start(len(self.cues.scale_of_value))
        return self._advance(memory, Observation(torch.tensor([self.n_actions]), levels))

    def step(self, state: tuple[Tensor, Any], observation: Observation) -> tuple[Tensor, Any]:
        log_next, memory = state
        evidence = observation.log_likelihood(
            lambda own: log_next.gather(2, own[:, None].expand(-1, self.n_intentions, -1))
        )
        return evidence[:, None], self._advance(memory, observation)

    def read(self, sequences: Sequences) -> np.ndarray:
        evidence = np.empty((len(sequences.steps), 1, self.n_intentions))
        for steps, batch in self._batches(sequences):
            for intention, log_p in enumerate(self._predict(batch)):
                evidence[steps, 0, intention] = batch.log_likelihood(log_p).numpy()
        return evidence

    def likeliest(self, sequences: Sequences, weights: np.ndarray) -> np.ndarray:
        """The action expected at each step, given steps × intentions weights."""
        likeliest = np.empty_like(sequences.actions.values)
        for steps, batch in self._batches(sequences):
            mixture = sum(
                log_p[batch.targets != PADDING].exp().numpy() * weights[steps, intention, None]
                for intention, log_p in enumerate(self._predict(batch))
            )
            likeliest[steps] = np.argmax(mixture, axis=1)
        return likeliest

    @cached_property
    def _stream(self) -> Stream:
        return type(self.jobs[0][0]).stream([network for job in self.jobs for network in job])

    def _advance(self, memory: Any, observation: Observation) -> tuple[Tensor, Any]:
        features = self.cues.for_networks(observation.levels)
        logits, memory = self._stream.step(memory, observation.action, features)
        by_job = logits.unflatten(0, (len(self.jobs), -1)).mean(1)
        return by_job.transpose(0, 1).flatten(1, 2).log_softmax(-1), memory

    def _batches(self, sequences: Sequences) -> Iterator[tuple[np.ndarray, Padded]]:
        tokens, batcher = sequences.actions, Batcher(sequences, self.cues.for_networks)
        for group in by_length(tokens.lengths, _LOGITS_PER_BATCH // max(self.n_actions, 100)):
            batch = batcher.batch(tokens.offsets[group], tokens.lengths[group])
            yield tokens.steps_of(group), batch

    def _predict(self, batch: Padded) -> Iterator[Tensor]:
        """For each intention in turn, batch × time × actions log probabilities."""
        for job in self.jobs:
            inputs = job[0].inputs(batch.tokens, batch.features)
            for logits in zip(*(each.for_each_intention(*inputs) for each in job), strict=True):
                yield torch.stack(logits).mean(0).log_softmax(-1)
