"""The next-action networks as a source."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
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
_MOST_KEPT = 4000  # intentions × actions


def new_network(
    description: Mapping[str, Any], n_actions: int, n_intentions: int, cues: Cues
) -> Network:
    sizes = {"n_intentions": n_intentions, "n_features": len(cues.scale_of_value)}
    return build(description, Network, n_actions, **sizes)


class Networks(Source):
    """`jobs` are by intention, or one is shared. The logits of a job's networks are averaged."""

    names = (NETWORK,)

    def __init__(
        self, n_actions: int, n_intentions: int, cues: Cues, jobs: Sequence[Sequence[Network]]
    ) -> None:
        super().__init__()
        self.n_actions, self.n_intentions, self.jobs = n_actions, n_intentions, jobs
        self.cues = cues
        self.weights = nn.ModuleList(map(nn.ModuleList, jobs))

    def with_only(self, networks: Iterable[Network]) -> Self:
        """With this one for each job."""
        jobs = [[network] for network in networks]
        return type(self)(self.n_actions, self.n_intentions, self.cues, jobs)

    def fit(self, sequences: Sequences) -> None:
        """They come trained, by jobs of their own."""

    def start(self) -> tuple[Any, ...]:
        levels = torch.zeros_like(self.cues.cue_of_scale)[None]
        memory = self.stream.start(len(self.cues.scale_of_value))
        return self._state(memory, torch.tensor([self.n_actions]), levels)

    def step(self, state: tuple[Any, ...], observation: Observation) -> tuple[Tensor, Any]:
        log_next, memory = self.expectation(state)
        streams = torch.arange(log_next.shape[0])[:, None]
        evidence = observation.log_likelihood(lambda own: log_next.mT[streams, own].mT)
        return evidence[:, None], self._state(memory, observation.action, observation.levels)

    def expectation(self, state: tuple[Any, ...]) -> tuple[Any, ...]:
        """Streams × intentions × actions log probabilities of what follows, and the memory."""
        return state if self.looks_ahead else self._advance(*state)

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
    def stream(self) -> Stream:
        return type(self.jobs[0][0]).stream([network for job in self.jobs for network in job])

    @property
    def looks_ahead(self) -> bool:
        """Whether a state holds its expectation. A large one is worked out when it is needed."""
        return self.n_intentions * self.n_actions <= _MOST_KEPT or not self.stream.in_batches

    def _state(self, *memory_and_step: Any) -> tuple[Any, ...]:
        return self._advance(*memory_and_step) if self.looks_ahead else memory_and_step

    def _advance(self, memory: Any, tokens: Tensor, levels: Tensor) -> tuple[Tensor, Any]:
        logits, memory = self.stream.step(memory, tokens, self.cues.for_networks(levels))
        if len(self.jobs[0]) > 1:
            logits = logits.unflatten(0, (len(self.jobs), -1)).mean(1)
        return logits.transpose(0, 1).flatten(1, 2).log_softmax(-1), memory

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
                mean = torch.stack(logits).mean(0) if len(logits) > 1 else logits[0]
                yield mean.log_softmax(-1)
