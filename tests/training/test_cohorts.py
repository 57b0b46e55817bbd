"""Networks that train together learn what each would learn alone."""

import math
from dataclasses import asdict, replace
from itertools import product

import numpy as np
import pytest
import torch
from pytorch_lightning.callbacks import Callback
from torch import nn

from intentinf.data.loading import read_events
from intentinf.data.sequences import Sequences
from intentinf.networks.config import NETWORKS
from intentinf.networks.dropout import N_LOTS, StepDropout, with_lots
from intentinf.training.cohorts import cohorts
from intentinf.training.config import Recipe, TrainerConfig
from intentinf.training.examples import Examples, TrainingSet
from intentinf.training.job import train, untrained
from intentinf.training.module import NextActionModule
from intentinf.training.pieces import Costs
from intentinf.training.stack import Graphs, Stack
from tests.chains import rich_log, simulate

DESCENDING = [name for name in NETWORKS if name != "ngram"]
STACKED, APART = Costs(1e9, 0, 10**6), Costs(1e9, math.inf, 10**6)
RICH = read_events(rich_log(45), {"feature_columns": ["dwell", "target"]}, for_training=True)


def recipe(name="lstm", layers=1, **trainer):
    network = asdict(NETWORKS[name](width=16, layers=layers))
    return Recipe(network, TrainerConfig(**{"accelerator": "cpu", **trainer}))


def module_of(sequences, recipe, costs):
    training = TrainingSet.of(sequences, recipe)
    cohort = (None,) if recipe.shared else sequences.intentions
    torch.manual_seed(0)
    jobs = nn.ModuleList(untrained(training, recipe) for _ in cohort)
    for weights in jobs.parameters():  # so that no two networks are alike, and no weight is 0
        weights.data += 0.05 * torch.randn_like(weights)
    return NextActionModule(jobs, Examples(training, recipe, cohort, costs), recipe.trainer)


def first_batch(module):
    return next(iter(module.examples.train_dataloader()))


def gradients(module):
    return torch.cat([weights.grad.flatten() for weights in module.parameters()])


@pytest.mark.parametrize(("name", "kind"), list(product(DESCENDING, ["sequences", "prefixes"])))
def test_a_stack_gives_the_losses_and_gradients_of_its_networks_alone(name, kind):
    found = []
    for costs, n_pieces in ((STACKED, 1), (APART, 4 if name == "shared" else 12)):
        module = module_of(RICH, recipe(name, layers=2, examples=kind), costs)
        batch = first_batch(module)
        assert len(batch.pieces) == n_pieces
        losses = module.losses(batch)
        losses.sum().backward()
        found.append((losses.detach(), gradients(module)))
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["lstm", "transformer"])
def test_jobs_end_where_they_would_end_alone(name):
    sequences = simulate(n_train=150, n_test=3)
    sequences = sequences.take(np.flatnonzero((sequences.labels > 0) | (np.arange(153) < 30)))
    settings = recipe(name)
    training = TrainingSet.of(sequences, settings)
    [cohort] = cohorts(training, settings, sequences.intentions)
    together = train(training, settings, cohort)
    assert len({job.summary["epochs"] for job in together.values()}) > 1
    for intention, job in together.items():
        alone = train(training, settings, (intention,))[intention]
        tokens = torch.randint(len(training.vocabulary), (8, 20))
        assert job.summary["epochs"] == alone.summary["epochs"]
        assert job.summary["val_loss"] == pytest.approx(alone.summary["val_loss"], abs=1e-3)
        for one, other in zip(job.networks.eval(), alone.networks.eval(), strict=True):
            torch.testing.assert_close(
                one(tokens).softmax(-1), other(tokens).softmax(-1), rtol=0, atol=0.01
            )


@pytest.mark.parametrize(
    "keys",
    [{"callbacks": [Callback()]}, {"arguments": {"max_steps": 3}}, {"gradient_clip_val": 1}],
)
def test_settings_that_would_act_on_a_whole_cohort_keep_jobs_apart(keys):
    training, names = TrainingSet.of(RICH, recipe()), RICH.intentions
    assert cohorts(training, recipe(), names) == [names]
    assert cohorts(training, recipe(**keys), names) == [(name,) for name in names]


def test_a_large_log_is_validated_within_its_epochs_and_still_dealt_whole():
    random = np.random.default_rng(0)
    actions = random.choice(list("abc"), (1500, 100)).tolist()
    rows = [{"sequence_id": str(n), "intention": "tea", "split": "train"} for n in range(1500)]
    settings = recipe(folds=1)
    training = TrainingSet.of(Sequences.from_lists("noise", actions, rows, ("tea",)), settings)
    [dealer] = Examples(training, settings, ("tea",), APART).dealers
    dealt = [pick.examples for n in range(dealer.n_rounds) for [pick] in dealer.deal(n)]
    assert sorted(np.concatenate(dealt)) == np.flatnonzero(~training.held_out[0]).tolist()

    summary = train(training, settings, ("tea",))["tea"].summary
    assert summary["curve"][-1]["epoch"] < 1
    assert summary["val_loss"] == pytest.approx(math.log(3), abs=0.01)
    patient = replace(settings, trainer=replace(settings.trainer, max_epochs=1, patience=99))
    assert len(train(training, patient, ("tea",))["tea"].summary["curve"]) == dealer.n_rounds > 1


def test_dropout_drops_its_part_and_each_layer_other_values():
    layer, ones = StepDropout(0.2), torch.ones(1, N_LOTS, 32)
    with with_lots(torch.arange(N_LOTS)[None]):
        first, second = layer(ones), layer(ones)
    assert first.mean().item() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(0.04, abs=0.005)


@pytest.mark.parametrize(("name", "costs"), list(product(DESCENDING, [STACKED, APART])))
def test_a_step_never_waits_for_the_device(name, costs):
    """The meta device holds no values, so it refuses whatever would read one back."""
    log = rich_log(45)
    uncertain = log.assign(p=[f'{{"{action}": 0.8, "other": 0.2}}' for action in log["action"]])
    reading = {"probability_column": "p", "feature_columns": ["dwell"]}
    for sequences in (RICH, read_events(uncertain, reading, for_training=True)):
        module = module_of(sequences, recipe(name), costs).to("meta")
        module.losses(first_batch(module).to(module.device)).sum().backward()
        assert gradients(module).is_meta


def replaying(function, samples):
    """Keeps what a CUDA graph keeps: one shape, and one buffer for each gradient."""
    buffers = [torch.zeros_like(sample) if sample.requires_grad else None for sample in samples]

    class Replay(torch.autograd.Function):
        @staticmethod
        def forward(context, *inputs):
            for sample, given in zip(samples, inputs, strict=True):
                assert (sample.shape, sample.dtype) == (given.shape, given.dtype)
                sample.data.copy_(given)
            with torch.enable_grad():
                context.output = function(*samples)
            return context.output.detach()

        @staticmethod
        def backward(context, slope):
            weights = [sample for sample in samples if sample.requires_grad]
            found = iter(torch.autograd.grad(context.output, weights, slope))
            return tuple(b if b is None else b.copy_(next(found)).detach() for b in buffers)

    return Replay.apply


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", DESCENDING)
def test_graphs_add_up_the_gradients_of_plain_passes(name, device, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(torch.cuda, "make_graphed_callables", replaying)
    module = module_of(RICH, recipe(name, batch_size=3), STACKED).to(device)
    stack = Stack(module.jobs)
    graphs, found = Graphs(stack, n_rows=3, most_steps=10**6), []
    for route in (stack, graphs):
        module.zero_grad()
        for batch in module.examples.train_dataloader():
            [piece] = batch.to(module.device).pieces
            log_p = route.logits(*stack.arguments(piece)).flatten(0, 1).log_softmax(-1)
            piece.padded.log_likelihood(log_p).mean().backward()
        found.append(gradients(module))
    assert graphs.by_length
    torch.testing.assert_close(*found, rtol=1e-2, atol=1e-3)
