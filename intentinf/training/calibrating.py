"""Fits the calibration to the intention's log loss on held-out sequences."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize
from torch import Tensor

from intentinf.bayes.evidence import Evidence
from intentinf.bayes.own_evidence import as_evidence
from intentinf.bayes.probability import learn_prior
from intentinf.data.config import MIN_TRAINING_SEQUENCES
from intentinf.data.folds import by_user, deal_groups
from intentinf.data.labels import listed
from intentinf.data.limits import MAX_ACTIONS
from intentinf.errors import InputError
from intentinf.recognition.calibration import Calibration
from intentinf.recognition.config import CalibrationConfig
from intentinf.recognition.decisions import HeldOut
from intentinf.recognition.pooling import OFF, Pooling, Tally, misfit

# Past these, more held-out sequences would only cost time and make the model larger.
_MOST_SEQUENCES = 4000
_MOST_CELLS = 1_000_000  # steps × intentions
_FEWEST_SEQUENCES = 300
_PARTS = 3
# Gaussian priors, as precisions against a loss in which each sequence counts once. On a few
# sequences they keep the calibration near its centre: sources averaged, repeats discounted.
_PRECISION, _ACTION_PRECISION = 2.0, 3.0
_CENTRE_REPETITION, _CENTRE_SOFTENING = -0.5, np.log(0.5)
_TAILS = 1.5  # every rival has a tail, so the centre of s is this over the number of intentions
# Training data rarely mixes goals, so it would fit no floor. This part of its loss buys one.
_PREMIUM = 0.02
_ENOUGH_TO_REACH = 10  # sequences; fewer show little about how sure a length can make us
_FURTHEST = 5.0


def calibrate(
    evidence: Evidence | Iterable[Any],
    *,
    actions: Iterable[Any] | None = None,
    log: bool = False,
    intentions: Sequence[str] | None = None,
    sequences: pd.DataFrame | None = None,
    seed: int = 0,
) -> Calibration:
    """A calibration for `infer`, from evidence on sequences that your networks never trained on.

    The arguments are those of `infer`. `sequences` needs a `true_intention`, and should have the
    `user` where one person gave several sequences.
    """
    evidence = as_evidence(evidence, actions, log, intentions, sequences).unpooled
    labels, n_intentions = evidence.labels, len(evidence.intentions)
    if strangers := sorted(set(evidence.table["true_intention"][labels < 0]) - {""}):
        raise InputError(
            f"The true_intention {listed(strangers)} is none of {listed(evidence.intentions)}."
        )
    counts = np.bincount(labels[labels >= 0], minlength=n_intentions)
    if counts.min() < MIN_TRAINING_SEQUENCES:
        raise InputError(
            f"Calibrating needs {MIN_TRAINING_SEQUENCES} sequences with each true_intention, "
            f"and {evidence.intentions[counts.argmin()]!r} has {counts.min()}."
        )
    n_actions = int(evidence.actions.values.max()) + 1 if evidence.actions else 1
    if n_actions > MAX_ACTIONS:
        raise InputError(f"`actions` must be indices below {MAX_ACTIONS:,}.")
    prior = learn_prior(labels[labels >= 0], n_intentions)
    evidence = evidence.take(sample_of(evidence.steps.lengths, labels >= 0, n_intentions, seed))
    users = evidence.table["user"]
    people = by_user(users.where((users != "") & (users.nunique() > 1), ""))
    found = fit_calibration(evidence, people, n_actions, prior, CalibrationConfig(), seed)
    return replace(found, needs_actions=evidence.actions is not None)


def sample_of(lengths: np.ndarray, usable: np.ndarray, n_intentions: int, seed: int) -> np.ndarray:
    """Which of the usable sequences to calibrate on: all, unless they are very many."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(usable))
    cells = lengths[shuffled].cumsum() * n_intentions
    enough = np.clip(np.searchsorted(cells, _MOST_CELLS), _FEWEST_SEQUENCES, _MOST_SEQUENCES)
    return np.isin(np.arange(len(usable)), shuffled[:enough])


def fit_calibration(
    evidence: Evidence,
    people: np.ndarray,
    n_actions: int,
    prior: np.ndarray,
    config: CalibrationConfig,
    seed: int,
) -> Calibration:
    """From labelled evidence, each sequence's from sources that never saw it."""

    def pooling_of(chosen: np.ndarray) -> Pooling:
        if not (config.enabled and chosen.any()):
            return Pooling.plain(len(evidence.sources), n_actions)
        return _fit_pooling(evidence.take(chosen), n_actions, config.without)

    # The record that scores and thresholds rest on must be new to the pooling too.
    steps, parts = evidence.steps, deal_groups(evidence.labels, people, _PARTS, seed)
    record = np.empty(evidence.log_p.values.shape, dtype=np.float32)
    for part in np.unique(parts):
        tally = Tally.of(evidence.take(parts == part))
        record[steps.steps_of(parts == part)] = (
            pooling_of(parts != part).log_likelihood(tally).numpy()
        )
    held_out = HeldOut(steps.like(record), misfit(evidence), evidence.labels, people)
    return Calibration(evidence.intentions, pooling_of(parts >= 0), held_out, prior)


def _fit_pooling(evidence: Evidence, n_actions: int, without: Collection[str]) -> Pooling:
    steps, labels, tally = evidence.steps, evidence.labels, Tally.of(evidence)
    truth = torch.as_tensor(labels[steps.owners, None])
    weights = torch.as_tensor(1 / steps.lengths[steps.owners])
    # How common each intention is belongs to the prior. Left out here, it would be learnt as
    # evidence: a rare intention's networks are weaker, so every action would speak against it.
    log_mix = torch.as_tensor(np.log(0.5 + np.bincount(labels, minlength=len(evidence.intentions))))
    centre = _centre(evidence, n_actions, without)
    free = _free(centre, without)

    def shifts(flat: Tensor) -> list[Tensor]:
        pieces = flat.split([part.numel() for part in free])
        return [piece.view_as(mask) * mask for piece, mask in zip(pieces, free, strict=True)]

    def pooling(flat: Tensor) -> Pooling:
        return Pooling(*map(torch.add, centre, shifts(flat)))

    def surprise(flat: Tensor) -> Tensor:
        log_p = (pooling(flat).log_likelihood(tally) + log_mix).log_softmax(-1)
        return -weights @ log_p.gather(1, truth)[:, 0]

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        flat = torch.tensor(point, requires_grad=True)
        loss = _penalty(Pooling(*shifts(flat))) + surprise(flat)
        return loss.item(), torch.autograd.grad(loss, flat)[0].numpy()

    @torch.enable_grad()
    def best_from(start: Tensor) -> Tensor:
        found = minimize(
            loss_and_gradient,
            start.numpy(),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-_FURTHEST, _FURTHEST)] * len(start),
            options={"maxiter": 60, "ftol": 1e-5},
        )
        return torch.as_tensor(found.x)

    best = best_from(torch.zeros(sum(part.numel() for part in free), dtype=torch.float64))
    if "tail" not in without:
        centre.floor.fill_(_PREMIUM * surprise(best) / len(labels))
        best = best_from(best)
    return pooling(best)


def _centre(evidence: Evidence, n_actions: int, without: Collection[str]) -> Pooling:
    lengths, n_intentions = evidence.steps.lengths, len(evidence.intentions)
    centre = Pooling.plain(len(evidence.sources), n_actions)
    used = np.array([source not in without for source in evidence.sources])
    centre.by_source[0] = torch.as_tensor(np.where(used, -np.log(used.sum()), OFF))
    centre.by_source[1] = 0 if "repetition" in without else _CENTRE_REPETITION
    centre.tail.fill_(OFF if "tail" in without else np.log(_TAILS / max(n_intentions, 3)))
    centre.softening.fill_(OFF if "conflict" in without else _CENTRE_SOFTENING)
    centre.horizon.fill_(lengths.max())
    centre.reach.fill_(np.sort(lengths)[-min(_ENOUGH_TO_REACH, (len(lengths) + 1) // 2)])
    return centre


def _free(centre: Pooling, without: Collection[str]) -> Pooling:
    """1 for each number that is fitted, 0 for the others."""
    free = Pooling(*map(torch.ones_like, centre))
    for fixed in (free.horizon, free.reach, free.floor):
        fixed.zero_()
    for ingredient, numbers in {
        "repetition": free.by_source[1],
        "action": free.by_action,
        "length": free.temperature,
    }.items():
        numbers *= ingredient not in without
    return free


def _penalty(shift: Pooling) -> Tensor:
    # Sources move together more freely than apart, as if each had a part in common and its own.
    in_common = shift.by_source.sum(1).square().sum() / (shift.by_source.shape[1] + 1)
    squares = shift.by_source.square().sum() - in_common
    squares += shift.temperature**2 + shift.tail**2 + shift.softening**2
    return 0.5 * (_PRECISION * squares + _ACTION_PRECISION * shift.by_action.square().sum())
