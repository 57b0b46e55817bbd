"""On a simulated stream, whose intentions go round in a circle and change after long pauses."""

import numpy as np
import pandas as pd
import pytest

import intentinf
from intentinf.data.ragged import Ragged
from intentinf.evaluation.streams import following
from tests.pipeline.commands import FEW_OUTPUTS, run
from tests.pipeline.results import metrics

RATE = 0.2


def stream(n_steps, seed):
    random = np.random.default_rng(seed)
    changes = random.random(n_steps) < RATE
    goals = changes.cumsum() % 3
    actions = np.where(random.random(n_steps) < 0.4, goals, random.integers(5, size=n_steps))
    times = (random.uniform(1, 2, n_steps) + 50 * changes).cumsum()
    return pd.DataFrame({"goal": goals, "action": actions, "timestamp": times})


@pytest.fixture(scope="module")
def model():
    return intentinf.fit(stream(3000, 0), model="ngram", sources=["counts"], cut="intention")


def test_the_rates_and_the_successors_are_the_simulators(model):
    untimed = intentinf.fit(
        stream(3000, 0), model="ngram", sources=["counts"], cut="intention", time_column=""
    )
    rates = untimed.switching.rates(np.zeros(5, int), np.arange(5))
    assert rates.mean() == pytest.approx(RATE, abs=0.02)
    np.testing.assert_allclose(model.switching.successors / 3, np.eye(3)[[1, 2, 0]], atol=0.02)


def test_a_learned_rate_follows_what_a_fixed_one_cannot(model, tmp_path):
    model.save(tmp_path)
    new, loaded = stream(300, 1), intentinf.load(tmp_path)

    def right(switch_rate):
        tracker, leaders = loaded.track(switch_rate=switch_rate), []
        for row in new.itertuples():
            belief = tracker.update(str(row.action), time=row.timestamp)
            assert sum(belief.probability.values()) == pytest.approx(1)
            leaders.append(int(belief.leader))
        return np.mean(leaders == new["goal"])

    assert right(RATE) < 0.75 < 0.9 < right("learned")


def test_only_a_model_of_a_cut_stream_has_a_learned_rate(chain_model):
    with pytest.raises(intentinf.InputError, match="cut=intention"):
        chain_model.track(switch_rate="learned")


def test_a_delay_counts_the_actions_until_the_new_intention_leads():
    truth = Ragged.from_sequences([np.array([0, 0, 1, 1, 1, 2]), np.array([1, 0])])
    scores = following(np.array([0, 0, 0, 0, 1, 1, 0, 0]), truth)
    assert scores == {"right": 0.5, "changes_found": 2 / 3, "delay": 2}


def test_a_run_scores_its_test_part_uncut(tmp_path):
    log = stream(1500, 0)
    log.assign(split=np.where(log.index < 1200, "train", "test")).to_csv(
        tmp_path / "log.csv", index=False
    )
    reading = ["dataset=events", "dataset.path=log.csv", "dataset.cut=intention"]
    quick = ["model=ngram", "sources=[counts]", "baselines=false", "sampler=none", *FEW_OUTPUTS]
    outcome = run(*reading, *quick, "output_dir=out", cwd=tmp_path).ok()
    found = metrics(tmp_path / "out")["stream"]
    assert found["steps"] == 300
    assert (
        found["methods"]["intentinf"]["right"] > found["methods"]["sliding_window"]["right"] > 0.4
    )
    assert "Uncut, intentinf is right" in outcome.out
    assert "On the uncut stream" in (tmp_path / "out" / "report.html").read_text("utf-8")
