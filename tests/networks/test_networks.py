from collections import Counter
from dataclasses import asdict

import numpy as np
import pytest
import torch
from torch import nn

from intentinf.data.ragged import Ragged
from intentinf.data.sequences import Sequences, Vocabulary
from intentinf.errors import InputError
from intentinf.networks.building import build, check_network
from intentinf.networks.config import NETWORKS
from intentinf.networks.interface import Network
from intentinf.networks.ngram import NGram
from intentinf.recognition.sources import Networks, Source

M, N = 7, 2
VARIANTS = [
    *((name, {}) for name in NETWORKS),
    ("lstm", {"layers": 2}),
    ("transformer", {"window": 3}),
    ("tcn", {"kernel": 1}),
    ("ngram", {"order": 1}),
]


def random_tokens(lengths, seed=0):
    return Ragged.from_lengths(np.random.default_rng(seed).integers(M, size=sum(lengths)), lengths)


def as_sequences(tokens):
    rows = [{"sequence_id": str(number), "intention": "a"} for number in range(len(tokens))]
    named = Sequences.from_lists("tokens", [list(map(str, each)) for each in tokens], rows, ("a",))
    return Vocabulary(tuple(map(str, range(M))), True).encode(named)


def read(networks, tokens):
    return networks.read(as_sequences(tokens))[:, 0]


@pytest.fixture(params=VARIANTS, ids=str)
def networks(request):
    name, options = request.param
    torch.manual_seed(0)
    description = asdict(NETWORKS[name](**options))
    jobs = [
        [build(description, Network, M, N) for _fold in range(2)]
        for _job in range(1 if name == "shared" else N)
    ]
    for seed, network in enumerate(network for job in jobs for network in job):
        if isinstance(network, NGram):
            network.count(random_tokens([30, 9], seed))
    return Networks(M, N, jobs).eval().requires_grad_(False)


def test_evidence_depends_on_neither_the_future_nor_the_padding(networks):
    tokens = random_tokens([45, 1, 17, 33])
    together = tokens.like(read(networks, tokens))
    for sequence, evidence in zip(tokens, together, strict=True):
        for length in {1, len(sequence) // 2 + 1, len(sequence)}:
            alone = read(networks, Ragged.from_sequences([sequence[:length]]))
            np.testing.assert_allclose(alone, evidence[:length], atol=1e-5)


def test_a_step_does_not_see_its_own_action(networks):
    # If it did, the probabilities of all the ways to end a prefix would not add up to one.
    prefix = random_tokens([5])[0]
    endings = Ragged.from_sequences([[*prefix, action] for action in range(M)])
    last = read(networks, endings)[endings.offsets[1:] - 1]
    np.testing.assert_allclose(np.exp(last).sum(axis=0), 1, atol=1e-5)


def test_a_batch_of_streams_agrees_with_reading_past_the_context(networks):
    sequences = as_sequences(random_tokens([17, 45, 1, 33]))
    stepped = Source.read(networks, sequences)
    np.testing.assert_allclose(stepped, networks.read(sequences), atol=1e-5)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_ngram_matches_counting_by_hand(order):
    training, query = random_tokens([40, 3, 25]), [M, *random_tokens([12], seed=1)[0]]
    grams = Counter(
        tuple(([M] * order + list(sequence))[end - size + 1 : end + 1])
        for sequence in training
        for end in range(order, order + len(sequence))
        for size in range(1, order + 1)
    )
    network = NGram(M, order, smoothing=1.5)
    network.count(training)
    for step, found in enumerate(network(torch.tensor([query]))[0].exp()):
        history, expected = [M] * order + query[: step + 1], np.full(M, 1 / M)
        for size in range(order):
            context = history[len(history) - size :]
            counts = np.array([grams[(*context, action)] for action in range(M)])
            expected = (counts + 1.5 * expected) / (counts.sum() + 1.5)
        np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("layers", [1, 2])
def test_the_lstms_training_shortcut_has_the_plain_gradients(layers):
    network = build(asdict(NETWORKS["lstm"](layers=layers, dropout=0)), Network, M, N)
    tokens = torch.as_tensor(random_tokens([30]).values).view(3, 10)
    shortcut, plain = (
        torch.autograd.grad(network.train(mode)(tokens).square().sum(), list(network.parameters()))
        for mode in (True, False)
    )
    torch.testing.assert_close(shortcut, plain, atol=1e-4, rtol=1e-4)


class Running(Network):
    def __init__(self, n_actions, fault=None):
        super().__init__()
        self.table, self.fault = nn.Embedding(n_actions + 1, n_actions), fault
        self.context = 2 if fault == "context" else None

    def forward(self, tokens):
        logits = self.table(tokens).cumsum(1)
        if self.fault == "peek":
            return logits + logits.mean(1, keepdim=True)
        return logits[:, -1] if self.fault == "shape" else logits


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fault": "peek"}, "sees later actions"),
        ({"fault": "shape"}, "gave the shape"),
        ({"fault": "context"}, "differs from forward"),
        ({"depth": 3}, "depth"),
        ({"_target_": "nowhere.Net"}, "Cannot import"),
        ({"_target_": "torch.nn.Linear"}, "must be a subclass"),
    ],
)
def test_a_faulty_class_is_refused_with_its_fault(options, message):
    check_network({"_target_": Running})
    with pytest.raises(InputError, match=message):
        check_network({"_target_": Running, **options})
