"""Two next-action models in which each intention only tilts what everyone does."""

import numpy as np
import torch
from torch import Tensor

from intentinf.data.sequences import Sequences
from intentinf.recognition.sources.histograms import by_commonness, smoothed
from intentinf.recognition.sources.interface import Observation, Source

_MOST_ACTIONS = 200  # the commonest; the rest count as one
_MOST_CELLS = 2_000_000
_MOST_REPEATS = 5

Running = tuple[Tensor, Tensor, Tensor]  # the token before, each action's repeats, the total urge


class Habits(Source):
    """`transition` knows what follows each action. `urge` knows how keen an intention is on an
    action that has come so often already, so the steps that are still to do speak too."""

    names = ("transition", "urge")
    kinds: Tensor  # by token
    log_part: Tensor  # of each action in its kind
    log_p: Tensor  # kind before × kind × intentions
    urges: Tensor  # kinds × repeats × intentions

    def __init__(self, n_actions: int, n_intentions: int) -> None:
        super().__init__()
        self.n_actions, self.n_intentions = n_actions, n_intentions
        self.n_kinds = min(n_actions, 1 + _MOST_ACTIONS, int((_MOST_CELLS / n_intentions) ** 0.5))
        for name in ("kinds", "log_part", "log_p", "urges"):
            self.register_buffer(name, torch.zeros(0))

    def fit(self, sequences: Sequences) -> None:
        tokens, n = sequences.actions, self.n_kinds
        uses = torch.tensor(sequences.alternatives.totals(self.n_actions)) + 0.5
        self.kinds = by_commonness(uses, n - 1)
        self.kinds[-1] = n  # the start
        self.log_part = (uses / torch.bincount(self.kinds[:-1], uses)[self.kinds[:-1]]).log()
        previous, kinds, repeats = self._history(sequences)
        labels = torch.tensor(sequences.labels[tokens.owners])

        steps, actions, chances = map(torch.tensor, sequences.alternatives.listed())
        cells = self.kinds[previous[steps]], self.kinds[actions], labels[steps]
        weights = chances / (1 + torch.tensor(tokens.repeats())[steps])
        counts = torch.zeros(n + 1, n, self.n_intentions).index_put_(
            cells, weights, accumulate=True
        )
        self.log_p = smoothed(counts).log()

        taken, waited = torch.zeros(2, n, _MOST_REPEATS + 1, self.n_intentions, dtype=torch.float64)
        left = torch.tensor(tokens.lengths[tokens.owners] - 1.0 - tokens.positions)
        taken.index_put_((kinds, repeats, labels), torch.ones_like(left), accumulate=True)
        # For how many steps each action stood at each number of repeats.
        waited[:, 0] = torch.bincount(labels, minlength=self.n_intentions)
        waited.index_put_((kinds, repeats, labels), -left, accumulate=True)
        waited.index_put_((kinds, _once_more(repeats), labels), left, accumulate=True)
        anyone = (taken.sum(2, keepdim=True) + 0.1) / (waited.sum(2, keepdim=True) + 0.1 * n)
        tilt = (taken.sum(1, keepdim=True) + 0.2) / ((waited * anyone).sum(1, keepdim=True) + 0.2)
        self.urges = (taken + 1) / (waited + 1 / (anyone * tilt))

    def start(self) -> Running:
        repeats = torch.zeros(1, self.n_kinds, dtype=torch.int64)
        return torch.tensor([self.n_actions]), repeats, self.urges[None, :, 0].sum(1)

    def step(self, state: Running, observation: Observation) -> tuple[Tensor, Running]:
        previous, repeats, total = state
        evidence = observation.log_likelihood(
            lambda own: self._log_p(previous, own, repeats.gather(1, self.kinds[own]), total)
        )
        kind = self.kinds[observation.action, None]
        before = repeats.gather(1, kind)
        total = total + self._change(kind[:, 0], before[:, 0])
        return evidence, (observation.action, repeats.scatter(1, kind, _once_more(before)), total)

    def read(self, sequences: Sequences) -> np.ndarray:
        if sequences.candidates:
            return super().read(sequences)
        tokens, (previous, kinds, repeats) = sequences.actions, self._history(sequences)
        changes = tokens.like(self._change(kinds, repeats).numpy()).cumsum().lagged(1, fill=0)
        actions, total = torch.tensor(tokens.values), self.start()[2] + torch.tensor(changes)
        return self._log_p(previous, actions[:, None], repeats[:, None], total)[..., 0].numpy()

    def _history(self, sequences: Sequences) -> tuple[Tensor, Tensor, Tensor]:
        """For each step: the token before, its action's kind, and how often that came before."""
        tokens = sequences.actions
        kinds = self.kinds.numpy()[tokens.values]
        repeats = torch.tensor(tokens.like(kinds).repeats()).clamp(max=_MOST_REPEATS)
        return torch.tensor(tokens.lagged(1, fill=self.n_actions)), torch.tensor(kinds), repeats

    def _log_p(self, previous: Tensor, actions: Tensor, repeats: Tensor, total: Tensor) -> Tensor:
        """Streams × names × intentions × actions."""
        kinds = self.kinds[actions]
        transition = self.log_p[self.kinds[previous, None], kinds].double()
        urge = (self.urges[kinds, repeats] / total[:, None]).log()
        return torch.stack([transition, urge], dim=1).mT + self.log_part[actions][:, None, None]

    def _change(self, kinds: Tensor, repeats: Tensor) -> Tensor:
        return self.urges[kinds, _once_more(repeats)] - self.urges[kinds, repeats]


def _once_more(repeats: Tensor) -> Tensor:
    return (repeats + 1).clamp(max=_MOST_REPEATS)
