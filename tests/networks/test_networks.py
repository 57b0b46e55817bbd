from collections import Counter
from dataclasses import asdict

import numpy as np
import pytest
import torch
from torch import nn

from intentinf.data.ragged import Ragged
from intentinf.errors import InputError
from intentinf.networks.building import build, check_network
from intentinf.networks.config import NETWORKS
from intentinf.networks.interface import Network
from intentinf.networks.ngram import NGram
from intentinf.recognition.lowering import Lowered
from intentinf.recognition.sources.interface import Observation, Source, leaves, map_state
from intentinf.recognition.sources.networks import Networks, new_network
from tests.chains import encoded

M, N = 7, 2
CUES = encoded([[0] * 5], M, gap=np.arange(5.0))[1]
VARIANTS = [
    *((name, {}) for name in NETWORKS),
    ("lstm", {"layers": 2}),
    ("transformer", {"window": 3}),
    ("transformer", {"window": 1}),
    ("tcn", {"kernel": 1}),
    ("ngram", {"order": 1}),
]


def random_tokens(lengths, seed=0):
    return Ragged.from_lengths(np.random.default_rng(seed).integers(M, size=sum(lengths)), lengths)


def as_sequences(tokens):
    """With a gap that depends on its own step alone."""
    return encoded(tokens, M, cues=CUES, gap=tokens.values * tokens.positions % 5.0)[0]


def read(networks, tokens):
    return networks.read(as_sequences(tokens))[:, 0]


@pytest.fixture(params=VARIANTS, ids=str)
def networks(request):
    name, options = request.param
    torch.manual_seed(0)
    description = asdict(NETWORKS[name](**options))
    jobs = [
        [new_network(description, M, N, CUES) for _fold in range(2)]
        for _job in range(1 if name == "shared" else N)
    ]
    for seed, network in enumerate(network for job in jobs for network in job):
        if isinstance(network, NGram):
            network.count(as_sequences(random_tokens([30, 9], seed)))
        for weights in network.parameters():  # Some begin at 0 or 1, which would hide a fault.
            weights.data += 0.1 * torch.randn_like(weights)
    return Networks(M, N, CUES, jobs).eval().requires_grad_(False)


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


def test_features_reach_the_next_step_and_not_their_own(networks):
    tokens = random_tokens([2])
    low, high = (networks.read(encoded(tokens, M, cues=CUES, gap=[gap, gap])[0]) for gap in (0, 4))
    np.testing.assert_array_equal(low[0], high[0])
    assert (low[1] != high[1]).all() == networks.jobs[0][0].reads_features


@pytest.mark.parametrize("most_kept", [0, M * N])
def test_a_batch_of_streams_agrees_with_reading_past_the_context(networks, most_kept, monkeypatch):
    monkeypatch.setattr("intentinf.recognition.sources.networks._MOST_KEPT", most_kept)
    sequences = as_sequences(random_tokens([17, 45, 1, 33]))
    stepped = Source.read(networks, sequences)
    np.testing.assert_allclose(stepped, networks.read(sequences), atol=1e-5)


def test_a_step_replayed_in_numpy_is_the_one_in_torch(networks):
    def step(action, levels, *parts):
        given = iter(parts)
        state = map_state(lambda _: next(given), networks.start())
        return leaves(networks.step(state, Observation(action, levels)))

    replayed, direct = Lowered(step), Lowered(step, may_record=False)
    state = [part[[0, 0]].numpy() for part in leaves(networks.start())]
    for action in np.random.default_rng(0).integers(M, size=(20, 2)):
        arguments = action, action[:, None] % 5, *state
        expected = direct(*arguments)
        for found, own in zip(replayed(*arguments), expected, strict=True):
            np.testing.assert_allclose(found, own, atol=1e-5, strict=True)
        state = expected[1:]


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
    network.count(as_sequences(training))
    for step, found in enumerate(network(torch.tensor([query]))[0].exp()):
        history, expected = [M] * order + query[: step + 1], np.full(M, 1 / M)
        for size in range(order):
            context = history[len(history) - size :]
            counts = np.array([grams[(*context, action)] for action in range(M)])
            expected = (counts + 1.5 * expected) / (counts.sum() + 1.5)
        np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("layers", [1, 2])
def test_the_lstms_training_shortcut_has_the_plain_gradients(layers):
    network = build(asdict(NETWORKS["lstm"](layers=layers, dropout=0)), Network, M)
    tokens = torch.as_tensor(random_tokens([30]).values).view(3, 10)
    shortcut, plain = (
        torch.autograd.grad(network.train(mode)(tokens).square().sum(), list(network.parameters()))
        for mode in (True, False)
    )
    torch.testing.assert_close(shortcut, plain, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_a_long_sequence_read_in_pieces_gives_the_same_logits(name, monkeypatch):
    network = build(asdict(NETWORKS[name](layers=2)), Network, M).eval()
    tokens = torch.as_tensor(random_tokens([30]).values).view(3, 10)
    whole = network(tokens)
    monkeypatch.setattr("intentinf.networks.recurrent._MOST_STEPS", 4)
    torch.testing.assert_close(network(tokens), whole)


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


class Timed(Network):
    def __init__(self, n_actions, n_features, context=None, peeks=False):
        super().__init__()
        self.layer, self.context, self.peeks = nn.Linear(n_features, n_actions), context, peeks

    def forward(self, tokens, features):
        return self.layer(features.roll(-1, 1) if self.peeks else features)


@pytest.mark.parametrize("context", [None, 1])
def test_a_users_class_may_ask_for_the_features_but_not_for_later_ones(context):
    check_network({"_target_": Timed, "context": context})
    with pytest.raises(InputError, match="sees later"):
        check_network({"_target_": Timed, "context": context, "peeks": True})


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
