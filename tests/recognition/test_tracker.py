import gc
import sys
import tracemalloc

import numpy as np
import pytest

import intentinf
from intentinf.data.sequences import Sequences
from intentinf.recognition.pooling import misfit
from intentinf.recognition.sources.interface import Observation, map_state
from tests.chains import ACTIONS, CHAINS, INTENTIONS, unlabelled, walk


def stream(seed, length=20, intention=0):
    return walk(intention, length, np.random.default_rng(seed))


def follow(tracker, actions):
    return [tracker.update(action) for action in actions]


def probabilities(beliefs):
    return np.array([list(belief.probability.values()) for belief in beliefs])


@pytest.mark.parametrize("seed", range(4))
def test_a_stream_agrees_with_batch_prediction(chain_model, seed):
    prior = np.random.default_rng(seed).dirichlet(np.ones(3))
    actions = stream(seed, length=30, intention=seed % 3)
    actions.insert(seed * 3, "juggle")
    sequences = unlabelled(actions)
    beliefs = follow(chain_model.track(prior, share_window=99), actions)

    batch = chain_model.evidence(sequences).probability(prior)[0]
    np.testing.assert_allclose(probabilities(beliefs), batch, atol=1e-5)
    shares = [share["mean"] for share in beliefs[-1].share.values()]
    np.testing.assert_allclose(shares, chain_model.predict(sequences)["share_mean"], atol=1e-4)
    read = chain_model.sources.read(chain_model.encode(sequences))
    novelty = chain_model.calibration.held_out.novelty(misfit(read).values[-1], 31)
    assert beliefs[-1].novelty == pytest.approx(novelty, abs=0.01)


def test_one_step_serves_a_batch_of_streams_as_it_would_each_alone(chain_model):
    streams = [stream(seed, 12, seed % 3) for seed in range(5)]
    streams[1][4] = streams[3][0] = "juggle"
    sequences, step = unlabelled(*streams), chain_model.step
    encoded = chain_model.encode(sequences)
    expected = chain_model.evidence(sequences).moves.cumsum().values
    state = map_state(lambda part: part[[0] * len(streams)], step.start)
    for position in range(12):
        steps = encoded.actions.offsets[:-1] + position
        outcome, state = step(state, Observation.at(encoded, steps))
        np.testing.assert_allclose(outcome.pooled.log_likelihood, expected[steps], atol=1e-4)


def test_the_share_covers_its_window_only(chain_model):
    actions = stream(0)
    share = follow(chain_model.track(share_window=5, alpha=0.5), actions)[-1].share
    window = np.exp(chain_model.evidence(unlabelled(actions)).log_p[0][-5:])
    expected = intentinf.infer([window], (1.0,), alpha=0.5, sampler="filter").to_frame()
    for statistic in ("mean", "q05", "q95"):
        found = [each[statistic] for each in share.values()]
        np.testing.assert_allclose(found, expected[f"share_{statistic}"], atol=1e-3)


def test_reset_forgets_and_trackers_share_nothing(chain_model):
    used = chain_model.track(switch_rate=0.1, share_window=3)
    follow(used, stream(1, intention=2))
    used.reset()
    fresh = chain_model.track(switch_rate=0.1, share_window=3)
    assert used.belief == fresh.belief
    assert follow(used, stream(0)) == follow(fresh, stream(0))


@pytest.mark.parametrize("switch_rate", [0, 0.1])
def test_a_prior_of_zero_rules_an_intention_out(chain_model, switch_rate):
    tracker = chain_model.track({"cake": 0, "soup": 1, "tea": 1}, switch_rate=switch_rate)
    found = probabilities(follow(tracker, stream(0, length=200)))
    assert (found[:, 0] == 0).all()
    np.testing.assert_allclose(found.sum(axis=1), 1)


@pytest.mark.parametrize("switch_rate", [0, 0.1])
def test_an_unseen_action_favours_no_intention(chain_model, switch_rate):
    beliefs = follow(chain_model.track(switch_rate=switch_rate), ["cut", " MIX ", "juggle"])
    assert beliefs[0].probability != pytest.approx(beliefs[1].probability)
    assert beliefs[2].probability == pytest.approx(beliefs[1].probability)


def test_next_actions_are_those_of_the_true_chains(chain_model):
    actions = stream(0, length=8)
    belief = follow(chain_model.track(), actions)[-1]
    truth = probabilities([belief])[0] @ CHAINS[:, ACTIONS.index(actions[-1])]
    assert len(belief.next_actions) == 5
    for action, probability in belief.next_actions.items():
        assert probability == pytest.approx(truth[ACTIONS.index(action)], abs=0.1)


def test_the_action_that_weighed_most_carries_the_odds(chain_model):
    belief = follow(chain_model.track(), ["pour", "juggle"])[-1]
    odds = np.log(belief.probability[belief.leader] / belief.probability[belief.runner_up])
    assert belief.weighed_most == pytest.approx({"pour": odds})


def test_behaviour_that_no_intention_explains_is_unfamiliar(chain_model):
    odd = [len(ACTIONS)]
    for _ in range(12):
        odd.append(CHAINS[:, odd[-1]].max(axis=0).argmin())
    assert follow(chain_model.track(), [ACTIONS[token] for token in odd[1:]])[-1].unfamiliar
    usual = [follow(chain_model.track(), stream(seed, 10))[-1].unfamiliar for seed in range(100)]
    assert np.mean(usual) < 0.12


def test_a_hypothesis_that_contradicts_every_intention_yields_to_a_change():
    random = np.random.default_rng(0)
    errands = [[f"{goal} {n}" for n in random.permutation(6)] for _ in range(30) for goal in "xyz"]
    rows = [{"sequence_id": str(n), "split": "train", "intention": "xyz"[n % 3]} for n in range(90)]
    model = intentinf.fit(
        Sequences.from_lists("errands", errands, rows, tuple("xyz")), model="ngram"
    )
    stream = [action for errand in errands[:12] for action in errand[2:]]
    beliefs = follow(model.track(switch_rate=0.02), stream)
    assert np.mean([b.leader == action[0] for b, action in zip(beliefs, stream, strict=True)]) > 0.9


def test_a_switch_rate_follows_a_change_of_intention(chain_model):
    actions = stream(0, 60, intention=0) + stream(1, 20, intention=2)
    assert follow(chain_model.track(), actions)[-1].leader == INTENTIONS[0]
    beliefs = follow(chain_model.track(switch_rate=0.02), actions)
    assert [beliefs[59].decision, beliefs[-1].decision] == [INTENTIONS[0], INTENTIONS[2]]


def test_memory_does_not_grow_with_the_stream(chain_model):
    tracker, held = chain_model.track(switch_rate=0.01), []
    tracemalloc.start()
    for actions in (stream(0, 100), stream(1, 400)):
        follow(tracker, actions)
        gc.collect()
        sys._clear_type_cache()  # which keeps thousands of attribute names alive
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 400 * 24  # less than one float an action


@pytest.mark.parametrize("action", [None, "", "  ", 1.5, True, ["cut"]])
def test_what_is_no_action_is_refused_and_changes_nothing(chain_model, action):
    tracker = chain_model.track()
    with pytest.raises(intentinf.InputError, match="action"):
        tracker.update(action)
    assert tracker.belief.n_actions == 0
