from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

import intentinf
from intentinf.networks.interface import Network
from intentinf.networks.ngram import NGram
from intentinf.networks.recurrent import LSTM
from intentinf.recognition.sources.networks import Networks
from intentinf.training.merging import merged
from tests.chains import encoded, simulate, unlabelled

# The first intention always takes action 0, and the second action 1.
SEQUENCES, CUES = encoded([[0] * 4, [1] * 4], 3, labels=[0, 1])
SMALL = {"_target_": LSTM, "width": 4, "layers": 1, "dropout": 0}


def constant(base, logits):
    network = deepcopy(base).requires_grad_(False)
    network.output.weight.zero_()
    network.output.bias.copy_(torch.tensor(logits))
    return network


def test_the_mean_of_the_weights_is_kept_unless_a_fold_fits_better():
    base = LSTM(3, 4, 1, 0)
    opposed = [constant(base, logits) for logits in ([1, 2, -2], [1, -2, 2])]
    unequal = [constant(base, logits) for logits in ([5, 0, 0], [0, 2, 0])]
    found = merged(Networks(3, 2, CUES, [opposed, unequal]), SEQUENCES, SMALL).jobs
    assert [[own.output.bias.tolist() for own in job] for job in found] == [
        [[1, 0, 0]],
        [[0, 2, 0]],
    ]


def test_a_counted_network_counts_all_of_its_intentions_sequences():
    counted = {"_target_": NGram, "order": 1, "smoothing": 3}
    jobs = [[NGram(3, 1, smoothing=3) for _fold in range(2)] for _job in range(2)]
    evidence = merged(Networks(3, 2, CUES, jobs), SEQUENCES, counted).read(SEQUENCES)
    assert np.exp(evidence[0, 0]) == pytest.approx([5 / 7, 1 / 7])


class Uncopyable(Network):
    """It has a closure, a whole-number parameter, and a state that grows now and then."""

    def __init__(self, n_actions):
        super().__init__()
        self.table = nn.Embedding.from_pretrained(torch.zeros(n_actions + 1, n_actions), False)
        self.order = nn.Parameter(torch.arange(n_actions), requires_grad=False)
        self.look_up = lambda tokens: self.table(tokens)[..., self.order]

    def forward(self, tokens):
        return self.look_up(tokens)

    def step(self, state, action):
        count = torch.zeros(1) if state is None else state[0] + 1
        return self.look_up(action), (count, torch.zeros(1 + int(count) // 4))


def test_a_users_network_need_not_survive_a_copy():
    sequences = simulate(30, 0)
    model = intentinf.fit(sequences, model=Uncopyable, sources=[], trainer={"max_epochs": 2})
    assert all(job[0].table.weight.any() for job in model.sources.networks.jobs)
    tracker, actions = model.track(), ["cut", "mix", "pour"] * 3
    found = [*map(tracker.update, actions)][-1].probability
    expected = model.predict(unlabelled(actions), sampler="none")["probability"]
    assert list(found.values()) == pytest.approx(expected.tolist())
