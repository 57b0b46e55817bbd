"""Fits the calibration to the intention's log loss on held-out sequences."""

from collections.abc import Collection

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from intentinf.recognition.calibration import OFF, Calibration, Steps
from intentinf.recognition.config import SOURCES
from intentinf.recognition.reading import Reading

# Gaussian priors, as precisions against a loss in which each sequence counts once. On a few
# sequences they keep the calibration near its centre: sources averaged, repeats discounted.
_PRECISION, _ACTION_PRECISION = 2.0, 3.0
_CENTRE_REPETITION, _CENTRE_SOFTENING = -0.5, np.log(0.5)
_TAILS = 1.5  # every rival has a tail, so the centre of s is this over the number of intentions
# Training data rarely mixes goals, so it would fit no floor. This part of its loss buys one.
_PREMIUM = 0.02
_ENOUGH_TO_REACH = 10  # sequences; fewer show little about how sure a length can make us
_FURTHEST = 5.0


def fit_calibration(
    reading: Reading, labels: np.ndarray, n_actions: int, without: Collection[str]
) -> Calibration:
    tokens, steps = reading.tokens, Steps.of(reading)
    truth = torch.as_tensor(labels[tokens.owners, None])
    weights = torch.as_tensor(1 / tokens.lengths[tokens.owners])
    # How common each intention is belongs to the prior. Left out here, it would be learnt as
    # evidence: a rare intention's networks are weaker, so every action would speak against it.
    log_mix = torch.as_tensor(np.log(0.5 + np.bincount(labels, minlength=steps.evidence.shape[-1])))
    centre = _centre(n_actions, len(log_mix), without, tokens.lengths)
    free = _free(centre, without)

    def shifts(flat: Tensor) -> list[Tensor]:
        pieces = flat.split([part.numel() for part in free])
        return [piece.view_as(mask) * mask for piece, mask in zip(pieces, free, strict=True)]

    def calibration(flat: Tensor) -> Calibration:
        return Calibration(*map(torch.add, centre, shifts(flat)))

    def surprise(flat: Tensor) -> Tensor:
        log_p = (calibration(flat).of_steps(steps) + log_mix).log_softmax(-1)
        return -weights @ log_p.gather(1, truth)[:, 0]

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        flat = torch.tensor(point, requires_grad=True)
        loss = _penalty(Calibration(*shifts(flat))) + surprise(flat)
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
    return calibration(best)


def _centre(
    n_actions: int, n_intentions: int, without: Collection[str], lengths: np.ndarray
) -> Calibration:
    centre = Calibration.plain(n_actions)
    used = np.array([source not in without for source in SOURCES])
    centre.by_source[0] = torch.as_tensor(np.where(used, -np.log(used.sum()), OFF))
    centre.by_source[1] = 0 if "repetition" in without else _CENTRE_REPETITION
    centre.tail.fill_(OFF if "tail" in without else np.log(_TAILS / max(n_intentions, 3)))
    centre.softening.fill_(OFF if "conflict" in without else _CENTRE_SOFTENING)
    centre.horizon.fill_(lengths.max())
    centre.reach.fill_(np.sort(lengths)[-min(_ENOUGH_TO_REACH, (len(lengths) + 1) // 2)])
    return centre


def _free(centre: Calibration, without: Collection[str]) -> Calibration:
    """1 for each number that is fitted, 0 for the others."""
    free = Calibration(*map(torch.ones_like, centre))
    for fixed in (free.horizon, free.reach, free.floor):
        fixed.zero_()
    for ingredient, numbers in {
        "repetition": free.by_source[1],
        "action": free.by_action,
        "length": free.temperature,
    }.items():
        numbers *= ingredient not in without
    return free


def _penalty(shift: Calibration) -> Tensor:
    # Sources move together more freely than apart, as if each had a part in common and its own.
    in_common = shift.by_source.sum(1).square().sum() / (len(SOURCES) + 1)
    squares = shift.by_source.square().sum() - in_common
    squares += shift.temperature**2 + shift.tail**2 + shift.softening**2
    return 0.5 * (_PRECISION * squares + _ACTION_PRECISION * shift.by_action.square().sum())
