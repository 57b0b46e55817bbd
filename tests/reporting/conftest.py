import numpy as np
import pytest

from intentinf.bayes.evidence import Evidence
from intentinf.bayes.inference import infer
from intentinf.data.sequences import Sequences
from intentinf.evaluation.metrics import score
from intentinf.reporting.results import Results


def made_up_sequences(intentions, n_test, n_users, splits, length, labelled):
    """Each intention has an action that it favours."""
    rng = np.random.default_rng(0)
    actions = [f"secret action {k}" for k in range(len(intentions) + 2)]
    n_train = 6 * len(intentions)
    sequences, rows = [], []
    for index in range(n_train + n_test):
        label, is_test = index % len(intentions), index >= n_train
        steps = rng.integers(len(actions), size=rng.integers(length // 2, length) + 1)
        sequences.append([actions[k] for k in np.where(rng.random(len(steps)) < 0.3, label, steps)])
        user = f"u{rng.integers(n_users)}" if n_users else ""
        rows.append(
            {
                "sequence_id": f"s{index}",
                "user": user if is_test else "teacher",
                "split": splits[rng.integers(len(splits))] if is_test else "train",
                "intention": intentions[label] if labelled or not is_test else "",
                "condition": f"secret condition {index % 2}",
            }
        )
    return Sequences.from_lists("made up", sequences, rows, tuple(intentions))


def counting_evidence(sequences):
    """From models that know only how often each intention takes each action."""
    training, test = sequences.take(sequences.is_training), sequences.take(~sequences.is_training)
    counts = np.ones((len(sequences.action_names), len(sequences.intentions)))
    np.add.at(counts, (training.actions.values, training.labels[training.actions.owners]), 1)
    return Evidence.of_network(
        test.actions.like(np.log(counts / counts.sum(axis=0))[test.actions.values]),
        sequences.intentions,
        test.table.rename(columns={"intention": "true_intention"}),
        actions=test.actions,
        action_names=sequences.action_names,
        simulated=True,
    )


@pytest.fixture(scope="session")
def make_results():
    def make(
        intentions=("tea", "coffee", "juice"),
        n_test=30,
        n_users=5,
        splits=("test",),
        length=8,
        labelled=True,
        sequences=None,
        sampler="filter",
        fractions=(0.1, 0.5, 1.0),
    ):
        sequences = sequences or made_up_sequences(
            intentions, n_test, n_users, splits, length, labelled
        )
        evidence = counting_evidence(sequences)
        posteriors = infer(evidence, fractions=fractions, sampler=sampler)
        blurred = evidence.probability(posteriors.prior).values * 0.6 + 0.4 / len(
            sequences.intentions
        )
        metrics = score(posteriors, {"logistic_regression": evidence.log_p.like(blurred)})
        metrics |= {"convergence": posteriors.convergence(), "validation_score": 0.25}
        curve = [{"epoch": k, "train_loss": 1 / k, "val_loss": 1.5 / k} for k in (1, 2, 3)]
        curves = dict.fromkeys(sequences.intentions, curve)
        config = {"seed": 3, "model": {"name": "counts", "width": 8}}
        return Results("counts", posteriors, metrics, sequences, curves, config, {"numpy": "2"})

    return make


@pytest.fixture(scope="session")
def results(make_results):
    return make_results()


@pytest.fixture(scope="session")
def stan_results(make_results):
    return make_results(n_test=4, sampler="stan", fractions=(1.0,))
