"""How each intention's timing and features are distributed, at each action."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from intentinf.data.sequences import Sequences
from intentinf.recognition.cues import TIMING, Cues
from intentinf.recognition.sources.interface import Observation, Source, latest_levels

_MOST_ACTIONS = 100  # the commonest have histograms of their own, and the rest share one
_MOST_CELLS = 4_000_000
_BANDWIDTH = 1 / 16  # in ranks
_OWN, _ANYONE = 8.0, 4.0  # pseudo-counts
_STEADY = 0.9  # a value that mostly stays as it was counts only when it changes
_ROWS_PER_CHUNK = 20_000


class Histograms(Source):
    """An intention's histogram at an action leans on everyone's there, tilted as the intention's
    are at all actions. A pause is read twice: as before its action, and as after the last one."""

    log_p: Tensor  # readings × contexts × levels × intentions
    contexts: Tensor  # by token
    is_steady: Tensor  # by scale

    def __init__(self, n_actions: int, n_intentions: int, cues: Cues) -> None:
        super().__init__()
        self.n_actions, self.n_intentions, self.cues = n_actions, n_intentions, cues
        self.names = tuple(f"histogram:{name}" for name in cues.names)
        scales, has_timing = torch.arange(len(cues.cue_of_scale)), TIMING in cues.names
        self._scales = torch.cat([scales, scales[: int(has_timing)]])
        self._looks_back = torch.arange(len(self._scales)) >= len(scales)
        self._parts = torch.eye(len(self.names))[:, cues.cue_of_scale[self._scales]]
        self._parts[: int(has_timing)] /= 2
        for name in ("log_p", "contexts", "is_steady"):
            self.register_buffer(name, torch.zeros(0))

    def fit(self, sequences: Sequences) -> None:
        tokens, (previous, before) = sequences.actions, self._states(sequences)
        observation = Observation.at(sequences, np.arange(len(previous)))
        comparable = (before > 0) & (observation.levels > 0)
        repeated = (comparable & (before == observation.levels)).sum(0)
        self.is_steady = (repeated > _STEADY * comparable.sum(0)) | self.cues.scales.is_held

        per_context = max(1, self.cues.scales.ranks[self._scales].numel() * self.n_intentions)
        n_own = min(_MOST_ACTIONS, self.n_actions, _MOST_CELLS // per_context)
        self.contexts = by_commonness(observation.action.bincount(minlength=self.n_actions), n_own)

        shape = len(self._scales), n_own + 1, self.cues.scales.ranks.shape[1], self.n_intentions
        labels = torch.tensor(sequences.labels[tokens.owners, None])
        weights = torch.tensor((1 + tokens.repeats()[:, None]) ** -0.5).float()
        counts = torch.zeros(shape).index_put_(
            (*self._cells((previous, before), observation), labels), weights, accumulate=True
        )
        self.log_p = torch.zeros(shape)
        for reading, scale in enumerate(self._scales.tolist()):
            ranks = self.cues.scales.ranks[scale]
            used, ranks = ranks > 0, ranks[ranks > 0]
            is_numeric = not self.cues.each[self.cues.cue_of_scale[scale]].categories
            near = (-0.5 * ((ranks[:, None] - ranks) / _BANDWIDTH) ** 2).exp()
            near = near / near.sum(0) if is_numeric else torch.eye(len(ranks))
            self.log_p[reading, :, used] = smoothed(near @ counts[reading][:, used]).log()

    def start(self) -> tuple[Tensor, Tensor]:
        """The token before, and the latest level of each scale."""
        return torch.tensor([self.n_actions]), torch.zeros_like(self.cues.cue_of_scale)[None]

    def step(
        self, state: tuple[Tensor, Tensor], observation: Observation
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        evidence = self._parts @ self.log_p[self._cells(state, observation)]
        return evidence, (observation.action, observation.levels_over(state[1]))

    def read(self, sequences: Sequences) -> np.ndarray:
        previous, before = self._states(sequences)
        found = [
            self.step((previous[steps], before[steps]), Observation.at(sequences, steps.numpy()))[0]
            for steps in torch.arange(len(previous)).split(_ROWS_PER_CHUNK)
        ]
        return torch.cat(found).numpy()

    def _states(self, sequences: Sequences) -> tuple[Tensor, Tensor]:
        tokens = sequences.actions
        before = tokens.like(latest_levels(sequences)).lagged(1, fill=0)
        return torch.tensor(tokens.lagged(1, fill=self.n_actions)), torch.tensor(before)

    def _cells(self, state: tuple[Tensor, Tensor], observation: Observation) -> tuple[Tensor, ...]:
        previous, before = state
        levels = observation.levels * ~(self.is_steady & (observation.levels == before))
        tokens = torch.where(self._looks_back, previous[:, None], observation.action[:, None])
        return torch.arange(len(self._scales)), self.contexts[tokens], levels[:, self._scales]


def by_commonness(uses: Tensor, n_own: int) -> Tensor:
    """For each token a number: 0 for the commonest action, and `n_own` from that place on."""
    return pad(uses, (0, 1)).argsort(descending=True, stable=True).argsort().clamp(max=n_own)


def smoothed(counts: Tensor) -> Tensor:
    """Contexts × levels × intentions counts, as probabilities of the levels."""

    def leaning(seen: Tensor, on: Tensor | float, strength: float) -> Tensor:
        return (seen + strength * on) / (seen.sum(1, keepdim=True) + strength)

    overall = leaning(counts.sum((0, 2), keepdim=True), 1 / counts.shape[1], 1)
    anyone = leaning(counts.sum(2, keepdim=True), overall, _ANYONE)
    expected = (anyone * counts.sum(1, keepdim=True)).sum(0)
    tilted = anyone * (counts.sum(0) + _OWN * overall) / (expected + _OWN * overall)
    return leaning(counts, tilted / tilted.sum(1, keepdim=True), _OWN)
