from collections import Counter
from dataclasses import asdict

import numpy as np
import pytest
import torch
from torch import nn

from intentinf.data.ragged import Ragged
from intentinf.errors import InputError
from intentinf.networks.building import build_network
from intentinf.networks.checks import check_network
from intentinf.networks.config import NETWORKS
from intentinf.networks.interface import Network
from intentinf.networks.ngram import NGram
from intentinf.recognition.ensemble import Ensemble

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


@pytest.fixture(params=VARIANTS, ids=str)
def ensemble(request):
    name, options = request.param
    torch.manual_seed(0)
    description = asdict(NETWORKS[name](**options))
    jobs = [
        [build_network(description, M, N) for _fold in range(2)]
        for _job in range(1 if name == "shared" else N)
    ]
    for seed, network in enumerate(network for job in jobs for network in job):
        if isinstance(network, NGram):
            network.count(random_tokens([30, 9], seed))
    return Ensemble(jobs, M, N)


def test_evidence_depends_on_neither_the_future_nor_the_padding(ensemble):
    tokens = random_tokens([45, 1, 17, 33])
    together = tokens.like(ensemble.evidence(tokens))
    for sequence, evidence in zip(tokens, together, strict=True):
        for length in {1, len(sequence) // 2 + 1, len(sequence)}:
            alone = ensemble.evidence(Ragged.from_sequences([sequence[:length]]))
            np.testing.assert_allclose(alone, evidence[:length], atol=1e-5)


def test_a_step_does_not_see_its_own_action(ensemble):
    # If it did, the probabilities of all the ways to end a prefix would not add up to one.
    prefix = random_tokens([5])[0]
    endings = Ragged.from_sequences([[*prefix, action] for action in range(M)])
    last = ensemble.evidence(endings)[endings.offsets[1:] - 1]
    np.testing.assert_allclose(np.exp(last).sum(axis=0), 1, atol=1e-5)


def test_a_stream_agrees_with_a_batch_past_the_context(ensemble):
    tokens = random_tokens([45])
    log_next, state = ensemble.start
    for action, expected in zip(tokens[0], ensemble.evidence(tokens), strict=True):
        np.testing.assert_allclose(log_next[:, action], expected, atol=1e-5)
        log_next, state = ensemble.step(state, action)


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
    network = build_network(asdict(NETWORKS["lstm"](layers=layers, dropout=0)), M, N)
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
