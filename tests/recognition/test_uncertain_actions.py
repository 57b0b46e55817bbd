import numpy as np
import pandas as pd
import pytest

import intentinf
from intentinf.data.loading import read_events
from intentinf.evaluation.model_metrics import calibration_metrics
from tests.chains import ACTIONS, recognised, rich_log
from tests.recognition.test_cues import BARE, answers, scored

SMALL = {"model_options": {"width": 16}}


def one_hot(log):
    return log.drop(columns="action").join(
        pd.get_dummies(log["action"], prefix="p", prefix_sep=":")
    )


def top_labels(log):
    return log.assign(action=log.filter(like="p:").idxmax(axis=1).str[2:])[BARE]


@pytest.fixture(scope="module")
def noisy_model():
    return intentinf.fit(recognised(rich_log(480)), probability_prefix="p:", **SMALL)


@pytest.fixture(scope="module")
def new_log():
    return recognised(rich_log(900, seed=1), seed=1)


def test_one_hot_input_gives_exactly_the_result_of_labels():
    log, new = rich_log(48)[BARE], rich_log(9, seed=1)[BARE]
    plain, hot = (
        intentinf.fit(log, **SMALL),
        intentinf.fit(one_hot(log), probability_prefix="p:", **SMALL),
    )
    pd.testing.assert_frame_equal(hot.predict(one_hot(new)), plain.predict(new), check_exact=True)
    assert plain.track().update({"mix": 1, "cut": 0.0}) == plain.track().update("mix")


def test_spellings_of_one_candidate_are_added_up(chain_model):
    twice = chain_model.track().update({"mix": 0.25, "MIX": 0.25, "cut": 0.375})
    assert twice == chain_model.track().update({"mix": 0.5, "cut": 0.375})


def test_the_evidence_marginalises_over_the_true_action(chain_model):
    def last_evidence(log, **reading):
        log = pd.DataFrame(log).assign(sequence_id="s")
        sequences = read_events(log, reading, for_training=False)
        return np.exp(chain_model.sources.read(chain_model.encode(sequences)).steps.values[-1, :3])

    # What is left to 1, or goes to an unknown action, is as likely under any intention.
    chances, rest = {"cut": 0.5, "pour": 0.3, "juggle": 0.05}, 0.2
    rates = dict(zip(chain_model.actions, chain_model.vocabulary.base_rates, strict=True))
    ratios = {name: chances[name] / rates[name] for name in ("cut", "pour")}
    expected = sum(
        ratio * last_evidence({"action": ["mix", name]}) for name, ratio in ratios.items()
    )
    found = last_evidence({"seen": [{"mix": 1}, chances]}, probability_column="seen")
    np.testing.assert_allclose(found, (expected + rest) / (sum(ratios.values()) + rest), rtol=1e-5)


@pytest.mark.parametrize("switch_rate", [0, 1e-12])
def test_a_tracker_agrees_with_the_batch(noisy_model, new_log, switch_rate):
    rows, tracker = (
        new_log[new_log["sequence_id"] == "s0"],
        noisy_model.track(switch_rate=switch_rate),
    )
    chances = rows.filter(like="p:").set_axis(ACTIONS, axis=1).to_dict("records")
    found = [list(tracker.update(each).probability.values()) for each in chances]
    np.testing.assert_allclose(found, answers(noisy_model, rows)[0].values, atol=1e-5)


def test_probabilities_tell_more_than_the_top_labels(noisy_model, new_log):
    from_labels = intentinf.fit(top_labels(recognised(rich_log(480))), **SMALL)
    assert scored(noisy_model, new_log) < 0.97 * scored(from_labels, top_labels(new_log))


def test_the_decision_bound_holds_under_the_noise_that_training_had(noisy_model, new_log):
    evidence, calibration = (
        noisy_model.evidence(answers(noisy_model, new_log)[1]),
        noisy_model.calibration,
    )
    rules = calibration_metrics(calibration, evidence, calibration.prior)["decisions"]
    assert rules[0]["decided"] > 0.25
    assert all(rule["error"] <= rule["error_rate"] for rule in rules if rule["decided"])


@pytest.mark.parametrize("log", [False, True])
def test_infer_takes_probabilities_as_actions(log):
    random = np.random.default_rng(0)
    outputs, chances = random.dirichlet(np.ones(5), (7, 3)), random.dirichlet(np.ones(5), 7)
    given, taken = np.log(outputs) if log else outputs, chances.argmax(axis=1)

    def table(evidence, **options):
        return intentinf.infer([evidence], sampler="filter", **options).to_frame()

    expected = table(np.einsum("lnm,lm->ln", outputs, chances))
    pd.testing.assert_frame_equal(table(given, actions=[chances], log=log), expected)
    hot, plain = (table(given, actions=[each], log=log) for each in (np.eye(5)[taken], taken))
    pd.testing.assert_frame_equal(hot, plain, check_exact=True)
    with pytest.raises(intentinf.InputError, match="at step 0, `actions` must"):
        table(given, actions=[100 * chances], log=log)


@pytest.mark.parametrize(
    "action", [{}, {"mix": 70, "cut": 30}, {"mix": -1}, {"mix": 10**400}, {"mix": "x"}, {"": 1}]
)
def test_what_is_no_distribution_is_refused(chain_model, action):
    with pytest.raises(intentinf.InputError, match="action"):
        chain_model.track().update(action)
