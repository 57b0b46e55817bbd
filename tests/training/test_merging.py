from copy import deepcopy

import numpy as np
import pytest
import torch

from intentinf.networks.ngram import NGram
from intentinf.networks.recurrent import LSTM
from intentinf.recognition.sources.networks import Networks
from intentinf.training.merging import merged
from tests.chains import encoded

# The first intention always takes action 0, and the second action 1.
SEQUENCES, CUES = encoded([[0] * 4, [1] * 4], 3, labels=[0, 1])


def constant(base, logits):
    network = deepcopy(base).requires_grad_(False)
    network.output.weight.zero_()
    network.output.bias.copy_(torch.tensor(logits))
    return network


def test_the_mean_of_the_weights_is_kept_unless_a_fold_fits_better():
    base = LSTM(3, 4, 1, 0)
    opposed = [constant(base, logits) for logits in ([1, 2, -2], [1, -2, 2])]
    unequal = [constant(base, logits) for logits in ([5, 0, 0], [0, 2, 0])]
    found = merged(Networks(3, 2, CUES, [opposed, unequal]), SEQUENCES).jobs
    assert [[own.output.bias.tolist() for own in job] for job in found] == [
        [[1, 0, 0]],
        [[0, 2, 0]],
    ]


def test_a_counted_network_counts_all_of_its_intentions_sequences():
    jobs = [[NGram(3, 1, smoothing=3) for _fold in range(2)] for _job in range(2)]
    evidence = merged(Networks(3, 2, CUES, jobs), SEQUENCES).read(SEQUENCES)
    assert np.exp(evidence[0, 0]) == pytest.approx([5 / 7, 1 / 7])
