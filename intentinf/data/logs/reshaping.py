"""Steps that are cut into sequences, merged or lumped together, where the config asks for it."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from intentinf.data.candidates import Candidates
from intentinf.data.config import AT_INTENTION
from intentinf.data.labels import caseless, counted
from intentinf.data.logs.categories import from_texts, renamed, sorted_by, values, where
from intentinf.data.logs.raw import RawLog
from intentinf.data.schema import DURATION, NUMERIC, Roles
from intentinf.data.sequences import FEATURE, GAP, OTHER, PAUSE, Sequences
from intentinf.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def cut_streams(
    log: RawLog,
    roles: Roles,
    ids: pd.Categorical,
    order: np.ndarray,
    gaps: np.ndarray | None,
    at: str,
) -> pd.Categorical:
    """Each row's sequence, as STREAM/NUMBER. A new user or split always starts one."""
    streams = ids.codes[order]
    cuts = np.diff(streams, prepend=-1) != 0
    for role in ("user", "split", *["intention"] * (at == AT_INTENTION)):
        for name in roles.get(role, ()):
            cells = renamed(log.labels(name), str if role == "user" else caseless)
            # A user or a split need not be repeated on every row; no label is a piece of its own.
            told = np.flatnonzero(where(cells, bool)[order] | (role == "intention"))
            cuts[told[1:]] |= (np.diff(cells.codes[order[told]]) != 0) & (
                np.diff(streams[told]) == 0
            )
    if at != AT_INTENTION:
        if gaps is None:
            raise InputError(
                f"{log.source}: dataset.cut={at} needs times; set dataset.time_column."
            )
        cuts |= gaps >= pd.Timedelta(at).total_seconds()
    owners, names = pd.Series(streams[cuts]), values(ids)
    numbers = owners.groupby(owners).cumcount() + 1
    codes = np.empty(len(order), dtype=np.int64)
    codes[order] = cuts.cumsum() - 1
    return from_texts(codes, (f"{names[own]}/{n}" for own, n in zip(owners, numbers, strict=True)))


def merge_repeats(sequences: Sequences) -> Sequences:
    """A run of frames is one step, with its first frame's time and features."""
    actions, steps = sequences.actions, sequences.steps
    if FEATURE + DURATION in steps:
        raise InputError(f"dataset.merge_repeats makes the feature {DURATION!r}; rename yours.")
    is_first = (actions.positions == 0) | (np.diff(actions.values, prepend=-1) != 0)
    firsts, runs = np.flatnonzero(is_first), is_first.cumsum() - 1
    merged, frames = sequences.where(is_first), np.bincount(runs)
    columns = {FEATURE + DURATION: frames.astype(np.float32)}
    if GAP in steps:
        # From the first frame of the run before; unknown if any gap on the way is.
        totals = np.bincount(runs + ~is_first, sequences.uncut_steps[GAP], len(firsts) + 1)[:-1]
        gaps, begins = totals.round(5).astype(np.float32), merged.actions.positions == 0
        columns[GAP] = np.where(begins, np.nan, gaps)
        if PAUSE in steps:
            columns[PAUSE] = np.where(begins, gaps, np.nan)
    features = sequences.schema.features | {DURATION: NUMERIC}
    return replace(
        merged.noting(
            f"Merged {counted(len(steps), 'row')} into {counted(len(firsts), 'action')}."
        ),
        steps=merged.steps.assign(**columns),
        schema=replace(sequences.schema, features=features),
        candidates=sequences.candidates and Candidates.of(_mean_chances(sequences, runs, frames)),
    )


def _mean_chances(sequences: Sequences, runs: np.ndarray, frames: np.ndarray) -> "csr_array":
    from scipy.sparse import csr_array

    steps, actions, chances = sequences.alternatives.listed()
    shape = len(frames), len(sequences.action_names)
    return csr_array((chances / frames[runs[steps]], (runs[steps], actions)), shape)


def lump_rare_actions(sequences: Sequences, most: int) -> Sequences:
    """All but the commonest actions of the training sequences become `OTHER`."""
    names = np.array(sequences.action_names, dtype=object)
    in_training = sequences.is_training[sequences.actions.owners]
    totals = sequences.alternatives.at(in_training).totals(len(names))
    if np.count_nonzero(totals) <= most:
        return sequences
    names[np.argsort(-totals, kind="stable")[most:]] = OTHER
    lumped = sorted_by(from_texts(np.arange(len(names)), names), caseless)
    if candidates := sequences.candidates:
        codes = np.append(lumped.codes, -1).astype(np.int16)
        candidates = candidates._replace(actions=codes[candidates.actions])
    note = f"Kept the {most:,} commonest of {len(names):,} actions; the others are {OTHER!r}."
    steps = sequences.steps.assign(action=lumped[sequences.actions.values])
    return replace(sequences.noting(note), steps=steps, candidates=candidates)
