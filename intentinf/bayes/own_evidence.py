"""Evidence from the outputs of users' own networks, checked."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from intentinf.bayes.evidence import EVIDENCE_COLUMNS, Evidence
from intentinf.data.candidates import NO_DISTRIBUTION, SUM_TOLERANCE, are_distributions
from intentinf.data.labels import caseless
from intentinf.data.ragged import Ragged
from intentinf.errors import InputError

NAN_FOUND = "the evidence is NaN; check the network's output."


def as_evidence(
    given: Evidence | Iterable[Any],
    actions: Iterable[Any] | None,
    log: bool,
    intentions: Sequence[str] | None,
    sequences: pd.DataFrame | None,
) -> Evidence:
    if not isinstance(given, Evidence):
        return evidence_from_arrays(
            given, actions=actions, log=log, intentions=intentions, sequences=sequences
        )
    if log or any(each is not None for each in (actions, intentions, sequences)):
        raise InputError("actions, log, intentions and sequences go with arrays, not an Evidence.")
    return given


def evidence_from_arrays(
    outputs: Iterable[Any],
    *,
    actions: Iterable[Any] | None = None,
    log: bool = False,
    intentions: Sequence[str] | None = None,
    sequences: pd.DataFrame | None = None,
) -> Evidence:
    """From an L×N array for each sequence, or an L×N×M array with the L actions taken.

    Uncertain actions are L×M probabilities.
    """
    taken = None if actions is None else list(actions)
    rows = []
    for number, output in enumerate(outputs):
        try:
            if taken is not None and number >= len(taken):
                raise InputError("`actions` has no entry for it; give one for each sequence.")
            rows.append(_observed(_array(output), None if taken is None else taken[number], log))
            if rows[-1].shape[1] != rows[0].shape[1]:
                raise InputError(f"it has {rows[-1].shape[1]} intentions, not {rows[0].shape[1]}.")
        except InputError as error:
            raise InputError(f"Sequence {number}: {error}") from None
    if not rows:
        raise InputError("The evidence holds no sequence.")
    if taken is not None and len(taken) != len(rows):
        raise InputError(f"`actions` has {len(taken)} sequences and the evidence {len(rows)}.")
    log_p = _logarithms(Ragged.from_sequences(rows), log)
    check_log_p(log_p)
    names = _intention_names(intentions, log_p.values.shape[1])
    table = _sequence_table(sequences, len(log_p), names)
    return Evidence.of_network(log_p, names, table, None if taken is None else _indices(taken))


def _indices(actions: list[Any]) -> Ragged:
    arrays = map(_array, actions)
    indices = Ragged.from_sequences([own.argmax(1) if own.ndim == 2 else own for own in arrays])
    if indices.values.dtype.kind not in "iu" or indices.values.min() < 0:
        raise InputError("`actions` must be indices from 0; remove any padding.")
    return indices.like(indices.values.astype(np.int64))


def check_log_p(log_p: Ragged) -> None:
    """Refuse, by position, what has no posterior."""
    if not len(log_p) or not log_p.lengths.all():
        raise InputError("The evidence needs at least one sequence, and a step in each.")
    if log_p.values.shape[1] < 2:
        raise InputError("The evidence has one intention; inference needs two or more.")
    largest = log_p.values.max(axis=1)
    _refuse(log_p, np.isnan(largest), NAN_FOUND)
    _refuse(log_p, largest == np.inf, "the evidence is infinite; check the network's output.")
    _refuse(
        log_p,
        largest == -np.inf,
        "every intention gives the action probability 0; smooth the networks' predictions, "
        "or drop the step if it is padding.",
    )


def _refuse(steps: Ragged, bad: np.ndarray, why: str) -> None:
    if bad.any():
        row = bad.argmax()
        raise InputError(f"Sequence {steps.owners[row]}, step {steps.positions[row]}: {why}")


def _array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # A torch tensor. NumPy has no bfloat16.
        values = values.detach().cpu()
        values = (values.double() if values.is_floating_point() else values).numpy()
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError("its rows differ in length; it must be one array.") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"it must hold real numbers, not {array.dtype}.")
    return array


def _observed(output: np.ndarray, actions: Any, log: bool) -> np.ndarray:
    """The L×N entries of the actions that were taken."""
    if output.ndim not in (2, 3) or not output.size:
        raise InputError(
            f"its shape is {output.shape}, not steps × intentions (× actions); "
            "pass a list with one such array for each sequence."
        )
    if output.ndim == 2:
        if actions is not None and _array(actions).shape != output.shape[:1]:
            raise InputError("it is steps × intentions, so `actions` needs one index per step.")
        return output
    if actions is None:
        raise InputError("it is steps × intentions × actions, so `actions` must be given too.")
    steps, _, n_actions = output.shape
    actions = _array(actions)
    if actions.shape == (steps, n_actions):
        return _marginal(output.astype(np.float64), actions.astype(np.float64), log)
    if actions.shape != (steps,) or actions.dtype.kind not in "iu":
        raise InputError(
            f"it has {steps} steps, so `actions` must be {steps} integers, or {steps} × "
            f"{n_actions} probabilities."
        )
    if actions.min() < 0 or actions.max() >= n_actions:
        raise InputError(f"its actions must lie from 0 to {n_actions - 1}; remove any padding.")
    _check_distributions(output.astype(np.float64), log)
    return output[np.arange(steps), :, actions]


def _marginal(output: np.ndarray, chances: np.ndarray, log: bool) -> np.ndarray:
    if not (is_sound := are_distributions(chances)).all():
        raise InputError(f"at step {is_sound.argmin()}, `actions` {NO_DISTRIBUTION}.")
    _check_distributions(output, log)
    # What a row leaves to 1 is spread over all actions, and so favours no intention.
    chances = chances + (1 - chances.sum(axis=1, keepdims=True)).clip(min=0) / chances.shape[1]
    chances = (chances / chances.sum(axis=1, keepdims=True))[:, None]
    return logsumexp(output, axis=2, b=chances) if log else (output * chances).sum(axis=2)


def _check_distributions(output: np.ndarray, log: bool) -> None:
    if np.isnan(output).any():
        raise InputError(f"step {np.argwhere(np.isnan(output))[0, 0]} holds NaN.")
    with np.errstate(over="ignore", invalid="ignore"):
        p = np.exp(output) if log else output
        bad = ~(np.abs(p.sum(axis=2) - 1) <= SUM_TOLERANCE) | (p < 0).any(axis=2)
    if bad.any():
        step, intention = np.argwhere(bad)[0]
        fix = "log_softmax" if log else "softmax, or mark log-probabilities as such"
        raise InputError(
            f"at step {step}, intention {intention} has no distribution over the actions on the "
            f"last axis. If these are logits, apply {fix}."
        )


def _logarithms(given: Ragged, log: bool) -> Ragged:
    """Overwrites `given`, which is our own copy."""
    values = given.values.astype(np.float64, copy=False)
    _refuse(given, np.isnan(values.max(axis=1)), NAN_FOUND)
    if log:
        above = values.max(axis=1) > SUM_TOLERANCE
        _refuse(given, above, "a log-probability is above 0; are these logits or probabilities?")
        return given.like(values)
    _refuse(
        given,
        (values.min(axis=1) < 0) | (values.max(axis=1) > 1 + SUM_TOLERANCE),
        "a probability lies outside 0 to 1. Apply softmax to logits; for log-probabilities pass "
        "log=True (in a file, name them log_p).",
    )
    with np.errstate(divide="ignore"):
        return given.like(np.log(values, out=values))


def _intention_names(intentions: Sequence[str] | None, count: int) -> tuple[str, ...]:
    names = tuple(map(str, range(count) if intentions is None else intentions))
    if len(names) != count or len({caseless(name) for name in names} - {""}) != count:
        raise InputError(f"`intentions` needs {count} different names, one for each column.")
    return names


def _sequence_table(given: pd.DataFrame | None, count: int, names: Sequence[str]) -> pd.DataFrame:
    table = pd.DataFrame(index=range(count)) if given is None else pd.DataFrame(given)
    if len(table) != count:
        raise InputError(f"`sequences` has {len(table)} rows, but there are {count} sequences.")
    table = table.convert_dtypes()  # a gap makes pandas hold the label 1 as 1.0
    table = table.astype(str).mask(table.isna(), "").rename(columns=str).reset_index(drop=True)
    defaults = {"sequence_id": table.index.astype(str), "user": "", "split": "test"}
    for column in EVIDENCE_COLUMNS:
        if column not in table:
            table[column] = defaults.get(column, "")
    if (repeated := table["sequence_id"].duplicated()).any():
        raise InputError(f"The sequence_id {table['sequence_id'][repeated].iloc[0]!r} is repeated.")
    # A label may be spelt in another case. One that names no intention stays as it is.
    spelling = {caseless(name): name for name in names}
    table["true_intention"] = [
        spelling.get(caseless(label), label) for label in table["true_intention"]
    ]
    return table[[*EVIDENCE_COLUMNS, *(name for name in table if name not in EVIDENCE_COLUMNS)]]
