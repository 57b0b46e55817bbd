"""A model's answers on a whole log, as rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from intentinf.bayes.evidence import Evidence
from intentinf.bayes.inference import infer
from intentinf.bayes.probability import Prior, resolve_prior
from intentinf.data.labels import listed
from intentinf.data.sequences import Sequences
from intentinf.errors import InputError
from intentinf.recognition.hypotheses import Seen
from intentinf.recognition.tracker import advance_all

if TYPE_CHECKING:
    from intentinf.recognition.model import Model

_CELLS_PER_PART = 1_000_000  # steps × intentions
_STREAMS_AT_ONCE = 64


def predict(
    model: "Model",
    sequences: Sequences,
    prior: Prior | pd.DataFrame,
    fractions: Sequence[float] | str,
    switch_rate: float | str,
    *sampling: Any,
) -> pd.DataFrame:
    """`sampling` is what follows `fractions` in `infer`."""
    priors = _priors(model, sequences, prior)
    is_each = isinstance(fractions, str) and fractions == "each"

    def frames(members: np.ndarray) -> Iterator[pd.DataFrame]:
        evidence = evidence_under(model, sequences.take(members), priors[members], switch_rate)
        lengths = evidence.steps.lengths
        # A step is a fraction of its sequence, so those of one length share their fractions.
        for length in np.unique(lengths) if is_each else [None]:
            chosen = lengths == length if length else lengths > 0
            own: Any = np.arange(1, length + 1) / length if length else fractions
            frame = infer(evidence.take(chosen), own, *sampling).to_frame()
            yield frame.set_axis(members[chosen].repeat(len(frame) // chosen.sum()))

    runs = sequences.actions.runs(len(model.intentions), _CELLS_PER_PART)
    parts = (pd.concat(frames(members)).sort_index(kind="stable") for members in runs)
    first = next(parts)
    n_rows = len(first) * len(sequences) // len(runs[0])
    return _joined(
        first, parts, len(sequences.steps) * len(model.intentions) if is_each else n_rows
    )


def _joined(first: pd.DataFrame, others: Iterable[pd.DataFrame], n_rows: int) -> pd.DataFrame:
    """`pd.concat` would hold all the numbers twice."""
    numbers = {
        name: np.empty(n_rows, kind) for name, kind in first.select_dtypes("number").dtypes.items()
    }
    texts, start = [], 0
    for part in chain([first], others):
        for name, column in numbers.items():
            column[start : start + len(part)] = part[name]
        texts.append(part.drop(columns=list(numbers)).reset_index(drop=True).copy())
        start += len(part)
    columns = dict(pd.concat(texts, ignore_index=True).items()) | numbers
    return pd.DataFrame({name: columns[name] for name in first}, copy=False)


def evidence_under(
    model: "Model", sequences: Sequences, priors: np.ndarray, switch_rate: float | str
) -> Evidence:
    """With a prior for each sequence. With a `switch_rate`, it gives a tracker's probabilities."""
    evidence = replace(model.evidence(sequences), prior=priors)
    if not switch_rate:
        return evidence
    encoded, steps = model.encode(sequences), evidence.steps
    probability, novelty = np.empty(evidence.log_p.values.shape), np.empty(len(steps.values))
    tokens, levels, candidates = (
        encoded.actions.values,
        np.asarray(encoded.levels),
        encoded.candidates,
    )
    order = np.argsort(-steps.lengths, kind="stable")
    for group in np.split(order, range(_STREAMS_AT_ONCE, len(order), _STREAMS_AT_ONCE)):
        trackers = [model.track(prior, switch_rate=switch_rate) for prior in priors[group]]
        for position in range(steps.lengths[group[0]]):
            at = steps.offsets[group[steps.lengths[group] > position]] + position
            seen = Seen(tokens[at], levels[at].astype(np.int64), candidates and candidates.at(at))
            probability[at] = advance_all(trackers[: len(at)], priors[group[: len(at)]], seen)
            novelty[at] = [tracker.novelty[0] for tracker in trackers[: len(at)]]
    possible = priors[steps.owners] > 0
    likelihood = np.divide(
        probability, priors[steps.owners], np.ones_like(probability), where=possible
    )
    with np.errstate(divide="ignore"):
        evidence = evidence.pooled_to(steps.like(np.log(likelihood)))
    return replace(evidence, novelty=None if evidence.novelty is None else novelty)


def _priors(model: "Model", sequences: Sequences, prior: Prior | pd.DataFrame) -> np.ndarray:
    """Sequences × intentions."""
    if not isinstance(prior, pd.DataFrame):
        weights = resolve_prior(prior, model.intentions, model.calibration.prior)
        return np.broadcast_to(weights, (len(sequences), len(weights)))
    table = prior.set_index("sequence_id") if "sequence_id" in prior else prior
    table, ids = table.rename(index=str), sequences.table["sequence_id"]
    if wrong := [*table.index[table.index.duplicated()], *ids[~ids.isin(table.index)]]:
        raise InputError(f"The prior needs exactly one row for the sequence {listed(wrong)}.")
    return np.array(
        [resolve_prior(row, model.intentions) for row in table.loc[ids].to_dict("records")]
    )
