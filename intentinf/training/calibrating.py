"""Fits the calibration to the intention's log loss on held-out sequences."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import logsigmoid

from intentinf.bayes.evidence import Evidence
from intentinf.bayes.own_evidence import as_evidence
from intentinf.bayes.probability import learn_prior
from intentinf.data.config import MIN_TRAINING_SEQUENCES
from intentinf.data.folds import deal_groups, people_of
from intentinf.data.labels import listed
from intentinf.data.limits import MAX_ACTIONS
from intentinf.errors import InputError
from intentinf.recognition.calibration import Calibration
from intentinf.recognition.config import CalibrationConfig
from intentinf.recognition.cues import ACTIONS, PRIOR
from intentinf.recognition.decisions import HeldOut
from intentinf.recognition.pooling import CELLS_IN_CACHE, OFF, Kinds, Pooling, Tally, misfit

# Past these, more held-out sequences would only cost time and make the model larger.
_MOST_SEQUENCES = 4000
_MOST_CELLS = 1_000_000  # steps × intentions
_FEWEST_SEQUENCES = 300
_PARTS = 3
_ANSWERS_PER_DOUBLING = 2  # of the number of steps seen
# Gaussian priors, as precisions against a loss in which each sequence counts once. On a few
# sequences they keep the calibration near its centre: sources averaged, repeats discounted.
_PRECISION, _ACTION_PRECISION = 2.0, 3.0
_TEMPERATURE_SCALE = 2.0
_CENTRE_REPETITION, _CENTRE_SOFTENING = -0.5, np.log(0.5)
_CENTRE_WEIGHT, _BESIDE_CLASSIFIER, _CENTRE_TEMPERATURE = 0.5, 0.75, -0.15
_TAILS = 1.5  # every rival has a tail, so the centre of s is this over the number of intentions
# Training data rarely mixes goals, so it would fit no floor. This part of its loss buys one.
_PREMIUM = 0.01
_ENOUGH_TO_REACH = 10  # sequences; fewer show little about how sure a length can make us
_FURTHEST = 5.0
_WORTHWHILE = 1.0  # nats in all; a cue that gains just this much keeps half of its weight
_MOST_FITTED = 10_000_000  # steps × sources × intentions
_WITHOUT_CUES = 0.3  # the part of the loss for streams that come without times and features


class Rehearsal(NamedTuple):
    """Labelled evidence, each sequence's from sources that never saw it."""

    evidence: Evidence
    people: np.ndarray
    n_actions: int
    kinds: Kinds
    without_cues: Evidence | None = None  # the same sequences, with no times and no features

    def take(self, chosen: np.ndarray) -> "Rehearsal":
        return self._replace(
            evidence=self.evidence.take(chosen),
            people=self.people[chosen],
            without_cues=self.without_cues and self.without_cues.take(chosen),
        )


class _Chunk(NamedTuple):
    """Some sequences, as the loss reads them."""

    tally: Tally
    truth: Tensor
    weights: Tensor  # by answer; those of a sequence add up to its importance

    @classmethod
    def of(cls, evidence: Evidence, importance: np.ndarray) -> "_Chunk":
        """Late answers differ little from step to step, so one stands for a run of them."""
        steps = evidence.steps
        runs = (_ANSWERS_PER_DOUBLING * np.log2(1 + steps.positions)).astype(int)
        ends = np.flatnonzero(np.diff(runs, append=0) | (np.diff(steps.owners, append=-1)))
        owners = steps.owners[ends]
        weights = np.diff(ends, prepend=-1) * (importance / steps.lengths)[owners]
        tally = Tally.of(evidence).after(torch.as_tensor(ends))
        return cls(tally, *map(torch.as_tensor, (evidence.labels[owners, None], weights)))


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
    people = people_of(evidence.table["user"], virtual=False)
    rehearsal = Rehearsal(evidence, people, n_actions, Kinds.of_actions(len(evidence.sources)))
    found = fit_calibration(rehearsal, prior, CalibrationConfig(), seed)
    return replace(found, needs_actions=evidence.actions is not None)


def sample_of(
    lengths: np.ndarray, usable: np.ndarray, width: int, seed: int, most_cells: int = _MOST_CELLS
) -> np.ndarray:
    """Which of the usable sequences to calibrate on: all, unless they are very many."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(usable))
    cells = lengths[shuffled].cumsum() * width
    enough = np.clip(np.searchsorted(cells, most_cells), _FEWEST_SEQUENCES, _MOST_SEQUENCES)
    return np.isin(np.arange(len(usable)), shuffled[:enough])


def fit_calibration(
    rehearsal: Rehearsal, prior: np.ndarray, config: CalibrationConfig, seed: int
) -> Calibration:
    evidence, kinds = rehearsal.evidence, rehearsal.kinds
    steps, labels, width = evidence.steps, evidence.labels, evidence.steps.values[0].size

    def pooling_of(chosen: np.ndarray) -> Pooling:
        if not (config.enabled and chosen.any()):
            return Pooling.plain(len(evidence.sources), rehearsal.n_actions)
        chosen = sample_of(steps.lengths, chosen, width, seed, _MOST_FITTED)
        return _fit_pooling(rehearsal.take(chosen), config.without)

    # The records that scores and thresholds rest on must be new to the pooling too.
    parts = deal_groups(labels, rehearsal.people, _PARTS, seed)
    shape = len(steps.values), 1 + len(kinds.cue_names), len(evidence.intentions)
    records = np.empty(shape, dtype=np.float32)
    for part in np.unique(parts):
        pooling, new = pooling_of(parts != part), rehearsal.take(parts == part)
        found = pooling.cue_by_cue(Tally.of(new.evidence), kinds)
        if new.without_cues:
            found[:, 0] = pooling.log_likelihood(Tally.of(new.without_cues)).numpy()
        records[steps.steps_of(parts == part)] = found
    unfit = misfit(evidence)
    held_out = {
        name: HeldOut(steps.like(record.copy()), unfit, labels, rehearsal.people)
        for name, record in zip((ACTIONS, *kinds.cue_names), records.swapaxes(0, 1), strict=True)
    }
    log_losses = {name: record.log_loss(prior) for name, record in held_out.items()}
    return Calibration(
        evidence.intentions,
        pooling_of(parts >= 0),
        list(held_out.values())[-1],
        prior,
        without_cues=held_out[ACTIONS] if rehearsal.without_cues else None,
        log_losses={PRIOR: float(-np.log(prior[labels]).mean()), **log_losses},
        sequence_ids=evidence.table["sequence_id"].to_numpy(),
    )


def _fit_pooling(rehearsal: Rehearsal, without: Collection[str]) -> Pooling:
    evidence, kinds = rehearsal.evidence, rehearsal.kinds
    centre, n_sequences = _centre(rehearsal, without), len(evidence.table)
    free = _free(centre, without)
    # How common each intention is belongs to the prior. Left out here, it would be learnt as
    # evidence: a rare intention's networks are weaker, so every action would speak against it.
    counts = np.bincount(evidence.labels, minlength=len(evidence.intentions))
    log_mix, importance = torch.as_tensor(np.log(0.5 + counts)), np.ones(n_sequences)
    if rehearsal.without_cues:
        evidence = Evidence.join([evidence, rehearsal.without_cues])
        importance = np.repeat([1 - _WITHOUT_CUES, _WITHOUT_CUES], n_sequences)
    runs = evidence.steps.runs(evidence.steps.values[0].size, CELLS_IN_CACHE)
    chunks = [_Chunk.of(evidence.take(members), importance[members]) for members in runs]

    def shifts(flat: Tensor) -> list[Tensor]:
        pieces = flat.split([part.numel() for part in free])
        return [piece.view_as(mask) * mask for piece, mask in zip(pieces, free, strict=True)]

    def pooling(flat: Tensor) -> Pooling:
        return Pooling(*map(torch.add, centre, shifts(flat)))

    def surprise_of(chunk: _Chunk, pooling: Pooling) -> Tensor:
        log_p = (pooling.log_likelihood(chunk.tally) + log_mix).log_softmax(-1)
        return -chunk.weights @ log_p.gather(1, chunk.truth)[:, 0]

    def surprise(pooling: Pooling) -> Tensor:
        return torch.stack([surprise_of(chunk, pooling) for chunk in chunks]).sum()

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        flat = torch.tensor(point, requires_grad=True)
        loss, fitted = _penalty(Pooling(*shifts(flat))), pooling(flat)
        loss.backward()
        for chunk in chunks:
            part = surprise_of(chunk, fitted)
            part.backward(retain_graph=True)
            loss = loss.detach() + part.detach()
        return loss.item(), np.asarray(flat.grad)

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
    # The priors alone would keep a useless cue's weight well above 0.
    for cue in reversed(range(len(kinds.cue_names))):
        silenced = pooling(best).without(kinds.cue == cue)
        gain = surprise(silenced) - surprise(pooling(best))
        centre.by_source[0, torch.tensor(kinds.cue == cue)] += logsigmoid(2 * (gain - _WORTHWHILE))
    if "tail" not in without:
        centre.floor.fill_(_PREMIUM * surprise(pooling(best)) / n_sequences)
    return pooling(best_from(best))


def _centre(rehearsal: Rehearsal, without: Collection[str]) -> Pooling:
    evidence, kinds = rehearsal.evidence, rehearsal.kinds
    lengths, n_intentions = evidence.steps.lengths, len(evidence.intentions)
    centre = Pooling.plain(len(evidence.sources), rehearsal.n_actions)
    used = np.array([not {name, name.partition(":")[0]} & {*without} for name in evidence.sources])
    # Likelihoods of the same actions share one vote, and yield some of it to a classifier.
    is_shared, has_classifier = ~kinds.classifies & (kinds.cue < 0), kinds.classifies[used].any()
    vote = (_BESIDE_CLASSIFIER if has_classifier else 1) / max(1, is_shared[used].sum())
    weights = np.where(is_shared, vote, _CENTRE_WEIGHT)
    centre.by_source[0] = torch.as_tensor(np.where(used, np.log(weights), OFF))
    centre.classifies[:] = torch.as_tensor(kinds.classifies)
    if has_classifier and "length" not in without:
        centre.temperature[:] = _CENTRE_TEMPERATURE * (1 - centre.classifies)
    centre.by_source[1] = 0 if "repetition" in without else _CENTRE_REPETITION
    centre.tail.fill_(OFF if "tail" in without else np.log(_TAILS / max(n_intentions, 3)))
    centre.softening.fill_(OFF if "conflict" in without else _CENTRE_SOFTENING)
    centre.horizon.fill_(lengths.max())
    centre.reach.fill_(np.sort(lengths)[-min(_ENOUGH_TO_REACH, (len(lengths) + 1) // 2)])
    return centre


def _free(centre: Pooling, without: Collection[str]) -> Pooling:
    """1 for each number that is fitted, 0 for the others."""
    free = Pooling(*map(torch.ones_like, centre))
    for fixed in (free.horizon, free.reach, free.floor, free.classifies):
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
    by_source = torch.cat([shift.by_source, _TEMPERATURE_SCALE * shift.temperature[None]])
    in_common = by_source.sum(1).square().sum() / (by_source.shape[1] + 1)
    squares = by_source.square().sum() - in_common + shift.tail**2 + shift.softening**2
    return 0.5 * (_PRECISION * squares + _ACTION_PRECISION * shift.by_action.square().sum())
