import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

from intentinf.bayes.evidence import Evidence
from intentinf.bayes.inference import infer
from intentinf.data.ragged import Ragged
from intentinf.errors import InputError
from intentinf.evaluation.metrics import score

INTENTIONS = ("a", "b", "c")


def made_up(n=40, n_users=4):
    rng = np.random.default_rng(0)
    log_p = Ragged.from_sequences([np.log(rng.random((rng.integers(1, 9), 3))) for _ in range(n)])
    sequences = pd.DataFrame(
        {
            "sequence_id": [f"s{k}" for k in range(n)],
            "user": [f"u{k % n_users}" for k in range(n)],
            "split": rng.choice(["test1", "test2"], n),
            "true_intention": rng.choice([*INTENTIONS, ""], n),
            "hand": rng.choice(["left", "right"], n),
        }
    )
    return Evidence.of_network(log_p, INTENTIONS, sequences)


def scored(evidence, group_by=(), **options):
    posteriors = infer(evidence, fractions=(0.5, 1.0), sampler="filter", **options)
    guess = evidence.log_p.like(np.full_like(evidence.log_p.values, 1 / 3))
    return score(posteriors, {"guess": guess}, group_by, seed=0)


@pytest.fixture(scope="module")
def metrics():
    return scored(made_up(), ["hand"])


@pytest.fixture(scope="module")
def steps():
    """Every step of every labelled sequence, worked out one at a time."""
    evidence, rows = made_up(), []
    for log_p, row in zip(evidence.log_p, evidence.table.to_dict("records"), strict=True):
        for seen in range(1, len(log_p) + 1) if row["true_intention"] else ():
            joint = np.exp(log_p[:seen]).prod(axis=0)
            truth = INTENTIONS.index(row["true_intention"])
            loss = -math.log(joint[truth] / joint.sum())
            found = {"truth": truth, "answer": joint.argmax(), "loss": loss}
            rows.append({**row, **found, "seen": seen, "length": len(log_p)})
    return pd.DataFrame(rows)


def at(steps, fraction):
    return steps[steps["seen"] == np.ceil(fraction * steps["length"])]


def assert_scores(found, steps):
    assert found["n"] == len(steps)
    assert found["accuracy"] == pytest.approx((steps["truth"] == steps["answer"]).mean())
    assert found["log_loss"] == pytest.approx(steps["loss"].mean())


def test_scores_by_fraction_and_by_step_match_a_plain_loop(metrics, steps):
    assert metrics["n_scored"] == steps["sequence_id"].nunique() < metrics["n_sequences"]
    assert_scores(metrics["overall"], pd.concat([at(steps, 0.5), at(steps, 1)]))
    assert_scores(metrics["every_step"], steps)
    assert [row["n_observed"] for row in metrics["by_step"]] == list(range(1, 9))
    for row in metrics["by_fraction"]:
        assert_scores(row, at(steps, row["fraction"]))
    for row in metrics["by_step"]:
        assert_scores(row, steps[steps["seen"] == row["n_observed"]])


def test_each_group_is_scored_on_its_own_sequences(metrics, steps):
    groups = {
        "split": metrics["by_split"],
        "true_intention": metrics["by_intention"],
        "hand": metrics["by_group"]["hand"],
    }
    for column, parts in groups.items():
        assert set(parts) == set(steps[column])
        for value, part in parts.items():
            assert_scores(part["by_fraction"][0], at(steps[steps[column] == value], 0.5))


def test_confusion_and_reliability_count_every_prediction(metrics, steps):
    half, whole = (
        confusion_matrix(at(steps, f)["truth"], at(steps, f)["answer"]) for f in (0.5, 1)
    )
    assert metrics["confusion"]["last_fraction"] == whole.tolist()
    assert metrics["confusion"]["all_fractions"] == (half + whole).tolist()
    bins = pd.DataFrame(metrics["reliability"])
    gap = np.average(abs(bins["accuracy"] - bins["confidence"]), weights=bins["n"])
    assert gap == pytest.approx(metrics["overall"]["calibration_error"])


def test_a_blind_baseline_has_its_closed_form_scores(metrics):
    guess = metrics["baselines"]["guess"]
    assert guess["overall"]["accuracy"] == pytest.approx(1 / 3)
    gap = guess["ours_minus_baseline"]["log_loss"]
    assert gap["mean"] == pytest.approx(metrics["overall"]["log_loss"] - math.log(3))
    assert gap["low"] < gap["mean"] < gap["high"]


@pytest.mark.parametrize(
    ("n_users", "virtual", "unit"),
    [(9, False, "sequences"), (10, False, "users"), (10, True, "sequences")],
)
def test_users_are_resampled_where_there_are_ten_real_ones(n_users, virtual, unit):
    evidence = replace(made_up(n_users=n_users), virtual_users=virtual)
    assert scored(evidence)["baselines"]["guess"]["resampled"] == unit


def test_decisive_evidence_reaches_the_shares_ceiling():
    evidence = made_up()
    decisive = np.tile([0.0, -np.inf, -np.inf], (len(evidence.log_p.values), 1))
    metrics = scored(replace(evidence, steps=evidence.steps.like(decisive[:, None])), alpha=0.5)
    overall = metrics["overall"]
    assert overall["top_share_mean"] == pytest.approx(overall["top_share_ceiling"], abs=1e-6)
    json.dumps(metrics, allow_nan=False)


def test_without_labels_nothing_is_scored():
    evidence = made_up()
    metrics = scored(replace(evidence, table=evidence.table.assign(true_intention="")))
    assert metrics["n_scored"] == 0
    assert "overall" not in metrics


def test_an_unknown_column_is_named_with_the_choices():
    with pytest.raises(InputError, match=r"'foot'.*hand"):
        scored(made_up(), ["foot"])
