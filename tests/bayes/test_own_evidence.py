from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from intentinf import InputError, infer
from intentinf.bayes.config import FilterConfig, InferenceConfig, StanConfig
from intentinf.bayes.evidence_file import load_evidence, save_evidence
from intentinf.bayes.own_evidence import evidence_from_arrays
from intentinf.bayes.probability import resolve_prior

RNG = np.random.default_rng(0)
FULL = [RNG.dirichlet(np.ones(5), (length, 3)) for length in (4, 2)]
ACTIONS = [RNG.integers(5, size=len(full)) for full in FULL]
OBSERVED = [
    np.array([step[:, action] for step, action in zip(full, actions, strict=True)])
    for full, actions in zip(FULL, ACTIONS, strict=True)
]
LOG_FULL = [np.log(full) for full in FULL]


@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ([p.tolist() for p in OBSERVED], {}),
        ([np.log(p) for p in OBSERVED], {"log": True}),
        (FULL, {"actions": ACTIONS}),
        (LOG_FULL, {"actions": [a.tolist() for a in ACTIONS], "log": True}),
        (
            [torch.tensor(full, requires_grad=True).float() for full in LOG_FULL],
            {"actions": map(torch.tensor, ACTIONS), "log": True},
        ),
    ],
)
def test_every_form_gives_the_same_evidence(arrays, options):
    log_p = evidence_from_arrays(arrays, **options).log_p
    np.testing.assert_allclose(np.exp(log_p.values), np.vstack(OBSERVED), rtol=1e-6)
    assert list(log_p.lengths) == [4, 2]


def test_a_half_precision_softmax_is_accepted():
    logits = torch.randn(2, 30, 3, 500, generator=torch.Generator().manual_seed(0)) * 3
    actions = torch.zeros(2, 30, dtype=torch.long)
    found = evidence_from_arrays(logits.bfloat16().log_softmax(-1), actions=actions, log=True)
    expected = logits.log_softmax(-1)[..., 0].flatten(0, 1)
    np.testing.assert_allclose(found.log_p.values, expected, atol=0.25)


def spoilt(arrays, value):
    arrays = [array.copy() for array in arrays]
    arrays[1][1, 2] = value
    return arrays


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ([], {}, "no sequence"),
        (OBSERVED[0], {}, "pass a list"),
        ([OBSERVED[0], np.ones((0, 3))], {}, "Sequence 1: its shape"),
        ([OBSERVED[0], np.ones((2, 4))], {}, "4 intentions, not 3"),
        ([np.ones((2, 1))], {}, "two or more"),
        ([[["a", "b"]]], {}, "real numbers"),
        ([[[0.1, 0.2], [0.3]]], {}, "differ in length"),
        (spoilt(OBSERVED, np.nan), {}, "Sequence 1, step 1: the evidence is NaN"),
        (spoilt(OBSERVED, -0.2), {}, "Sequence 1, step 1: .*log=True"),
        (spoilt(OBSERVED, 3.0), {}, "softmax"),
        (OBSERVED, {"log": True}, "above 0"),
        (FULL, {}, "`actions` must be given"),
        (spoilt(FULL, np.nan), {"actions": ACTIONS}, "Sequence 1: step 1 holds NaN"),
        (LOG_FULL, {"actions": ACTIONS}, "logits"),
        ([full - 1 for full in LOG_FULL], {"actions": ACTIONS, "log": True}, "log_softmax"),
        ([full.swapaxes(1, 2) for full in FULL], {"actions": [[0] * 4, [0] * 2]}, "last axis"),
        (FULL, {"actions": ACTIONS[:1]}, "no entry"),
        (FULL, {"actions": ACTIONS[::-1]}, "must be 4 integers"),
        (FULL, {"actions": [[0, 0, 0, -100], [0, 0]]}, "padding"),
        (OBSERVED, {"intentions": ["a", "A", "b"]}, "3 different names"),
        (OBSERVED, {"sequences": pd.DataFrame({"sequence_id": [1, 1]})}, "repeated"),
        (OBSERVED, {"sampler": "nuts"}, "stan, filter, none"),
        (OBSERVED, {"fractions": [0]}, "above 0"),
        (OBSERVED, {"alpha": float("nan")}, "alpha"),
        (OBSERVED, {"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_named(arrays, options, message):
    with pytest.raises(InputError, match=message):
        infer(arrays, **{"sampler": "filter"} | options)


def test_the_frame_has_the_plain_probability_and_the_users_columns():
    sequences = pd.DataFrame({"room": ["007", None], "true_intention": ["TEA", None]}, [5, 9])
    options = {"intentions": ["tea", "soup", "egg"], "sequences": sequences, "sampler": "filter"}
    frame = infer(OBSERVED, (1.0, 0.5), prior={"egg": 0, "Tea": 3, "soup": 1}, **options).to_frame()
    assert " ".join(frame) == (
        "sequence_id user split true_intention fraction n_observed intention probability "
        "share_mean share_q05 share_q95 rhat ess_bulk sampler room"
    )
    first = frame[:3]
    assert first.iloc[0, :7].tolist() == ["0", "", "test", "tea", 0.5, 2, "tea"]
    expected = OBSERVED[0][:2].prod(axis=0) * [3, 1, 0]
    np.testing.assert_allclose(first["probability"], expected / expected.sum())
    assert frame["room"].tolist() == ["007"] * 6 + [""] * 6
    assert frame["rhat"].isna().all()

    flat = infer(OBSERVED, (0.5, 1.0), **options).to_frame()
    peaked = infer(OBSERVED, (0.5, 1.0), 5.0, **options).to_frame()
    assert flat["share_mean"].equals(frame["share_mean"]), "the prior is the probability's alone"
    assert flat["probability"].equals(peaked["probability"]), "alpha is the share's alone"


def test_a_users_column_never_replaces_a_result():
    sequences = pd.DataFrame({"fraction": ["x", "y"]})
    frame = infer(OBSERVED, (1.0,), sampler="filter", sequences=sequences).to_frame()
    assert frame.loc[0, ["fraction", "own_fraction"]].tolist() == [1.0, "x"]


def test_when_zeros_refute_every_intention_the_least_refuted_remain():
    p = [[0, 0.2, 0.1], [0, 0, 0.3], [0.9, 0.4, 0]]
    probability = infer([p], (0.3, 1.0), sampler="filter").probability[0]
    np.testing.assert_allclose(probability, [[0, 2 / 3, 1 / 3], [0, 8 / 11, 3 / 11]])


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"a": 1, "c": 1}, "names 'c'"),
        ({"a": 1}, "leaves out b"),
        ({"a": 1, "A": 2, "b": 1}, "twice"),
        ([1, 2, 3], "one weight for each"),
        ([0, 0], "not all zero"),
        ([-1, 2], "none negative"),
        ("flat", "learned, uniform or weights"),
        (["a", "b", "c"], "numbers"),
    ],
)
def test_a_bad_prior_is_named(prior, message):
    with pytest.raises(InputError, match=message):
        resolve_prior(prior, ["a", "b"])


@pytest.mark.parametrize(
    ("config", "key", "value"),
    [
        (InferenceConfig, "fractions", [1.5]),
        (StanConfig, "chains", 1),
        (StanConfig, "adapt_delta", 1.0),
        (StanConfig, "stan_file", "missing.stan"),
        (FilterConfig, "tolerance", 0.0),
        (FilterConfig, "device", "tpu"),
    ],
)
def test_a_bad_setting_is_named(config, key, value):
    with pytest.raises(InputError, match=key):
        config(**{key: value})


def test_a_saved_file_comes_back_whole(tmp_path):
    sequences = pd.DataFrame({"sequence_id": ["007", "é\n=1"], "file": ["a/b", ""]})
    plain = evidence_from_arrays(spoilt(OBSERVED, 0), sequences=sequences)
    actions = plain.log_p.like(np.concatenate(ACTIONS))
    evidence = replace(
        plain.pooled_to(plain.log_p.like(plain.log_p.values + 4)),
        actions=actions,
        action_names=tuple("abcde"),
        simulated=True,
    )
    save_evidence(evidence, tmp_path / "evidence.npz")
    loaded = load_evidence(tmp_path / "evidence.npz")
    for name in ("log_p", "moves", "actions"):
        np.testing.assert_array_equal(getattr(loaded, name).values, getattr(evidence, name).values)
    pd.testing.assert_frame_equal(loaded.table, evidence.table)
    assert (loaded.intentions, loaded.action_names) == (evidence.intentions, tuple("abcde"))
    assert (loaded.simulated, loaded.virtual_users) == (True, False)


OWN_FILE = {"p": np.vstack(FULL), "actions": np.concatenate(ACTIONS), "lengths": [4, 2]}


def test_a_users_file_is_read(tmp_path):
    np.savez_compressed(tmp_path / "own.npz", **OWN_FILE, true_intention=[2, 0], user=[b"x", b"y"])
    evidence = load_evidence(tmp_path / "own.npz")
    np.testing.assert_allclose(np.exp(evidence.log_p.values), np.vstack(OBSERVED))
    assert evidence.table["true_intention"].tolist() == ["2", "0"]
    assert evidence.table["user"].tolist() == ["x", "y"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lengths": [4, 3]}, "adds up to 7"),
        ({"lengths": [4.0, 2.0]}, "integers"),
        ({"log_p": np.vstack(LOG_FULL)}, "one of `p` and `log_p`"),
        ({"labels": [0, 1]}, "unknown array `labels`"),
        ({"user": ["x"]}, "`user` needs one entry"),
        ({"format_version": 3}, "upgrade"),
        ({"p": np.array(FULL, dtype=object)}, "Python objects"),
        ({"intentions": ["a", "b", "c"], "true_intention": ["a", "d"]}, "'d' is none of"),
        ({"action_names": ["a"]}, "`action_names`"),
    ],
)
def test_a_bad_file_is_named(change, message, tmp_path):
    np.savez(tmp_path / "own.npz", **OWN_FILE | change)
    with pytest.raises(InputError, match=message):
        load_evidence(tmp_path / "own.npz")


def test_a_missing_or_damaged_file_is_named(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_evidence(tmp_path / "own.npz")
    (tmp_path / "own.npz").write_text("p,lengths")
    with pytest.raises(InputError, match="damaged"):
        load_evidence(tmp_path / "own.npz")


def test_what_an_uncertain_action_leaves_to_one_favours_no_intention():
    outputs = np.array([[[0.8, 0.1, 0.1], [0.2, 0.2, 0.6]]])
    found = infer([outputs], [1], sampler="none", actions=[[[0.4, 0.0, 0.0]]])
    expected = 0.4 * outputs[0, :, 0] + 0.6 / 3
    np.testing.assert_allclose(found.probability[0, 0], expected / expected.sum())
