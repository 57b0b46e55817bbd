"""The user's own log."""

import numpy as np

from intentinf.data.config import EventsConfig
from intentinf.data.formats.folders import read_log, without_suffix
from intentinf.data.labels import caseless, counted, listed, quoted
from intentinf.data.logs.categories import values
from intentinf.data.logs.columns import Wanted
from intentinf.data.logs.raw import RawLog
from intentinf.data.logs.reader import build_sequences, find_actions, header_of, labelled
from intentinf.data.logs.reshaping import lump_rare_actions
from intentinf.data.schema import Schema
from intentinf.data.sequences import SEQUENCE_COLUMNS, TEST, TRAIN, UNLABELLED, Sequences
from intentinf.data.splits import check_trainable, hold_out, split_name
from intentinf.errors import InputError


def load(config: EventsConfig, *, for_training: bool, saved: Schema) -> Sequences:
    log = read_log(Wanted(saved.completing(config), saved))
    return sequences_from_log(log, config, for_training=for_training, saved=saved)


def sequences_from_log(
    log: RawLog, config: EventsConfig, *, for_training: bool, saved: Schema
) -> Sequences:
    wanted = Wanted(saved.completing(config), saved)
    log = labelled(log, wanted)
    header = header_of(log, wanted)
    header.find("sequence")
    layout = find_actions(header)
    (header.require if for_training else header.find)("intention")
    header.find("user")
    if not header.find("split") and config.split_column is None and _files_are_splits(log):
        header.roles["split"] = ("file",)
    sequences = build_sequences(log, header, layout)
    if for_training and len(sequences) == 1 and not config.cut:
        header.require("sequence")
    if config.intentions is not None:
        sequences = _only(sequences, config.intentions, log.source)
    sequences = _name_splits(sequences, log.source, for_training=for_training)
    if not for_training:
        return sequences
    check_trainable(sequences, log.source)
    if "user" not in header.roles and config.user_column is None:
        sequences = sequences.noting(*_could_be_people(sequences))
    # A log that marks its training part and leaves the rest unlabelled has made its own split.
    has_split = "split" in header.roles and not sequences.is_training.all()
    if config.test_fraction and not has_split:
        sequences = hold_out(sequences, config.test_fraction, config.seed)
    return lump_rare_actions(sequences, config.max_actions) if config.max_actions else sequences


def _could_be_people(sequences: Sequences) -> list[str]:
    n_values = sequences.table.drop(columns=list(SEQUENCE_COLUMNS)).nunique()
    if not (columns := list(n_values.index[(n_values > 1) & (n_values < len(sequences))])):
        return []
    return [
        "No user column was found, so splits and folds are by sequence, and one person may be on "
        f"both sides. Columns that could be people: {listed(columns)}; if one is, set "
        "dataset.user_column=NAME ('' for none)."
    ]


def _files_are_splits(log: RawLog) -> bool:
    files = [] if log.files is None else values(log.files)
    return len(files) > 1 and all(split_name(without_suffix(name)) for name in files)


def _only(sequences: Sequences, wanted: list[str], source: str) -> Sequences:
    known = {caseless(name): name for name in sequences.intentions}
    keys = dict.fromkeys(caseless(str(name)) for name in wanted)
    if unknown := [key for key in keys if key not in known]:
        raise InputError(
            f"{source} has no intention {listed(unknown)}; "
            f"choose dataset.intentions among {listed(sequences.intentions)}."
        )
    kept = sequences.among(tuple(known[key] for key in keys))
    if dropped := len(sequences) - len(kept):
        return kept.noting(f"Left out {counted(dropped, 'sequence')} of other intentions.")
    return kept


def _name_splits(sequences: Sequences, source: str, *, for_training: bool) -> Sequences:
    labelled = sequences.labels >= 0
    given = sequences.table["split"]
    names = {text: split_name(text) for text in given[labelled].unique()}
    unknown = [text for text, name in names.items() if name is None]
    if for_training and unknown and set(names) != {""}:
        sequence = sequences.table["sequence_id"][labelled & (given == unknown[0])].iloc[0]
        raise InputError(
            f"{source}: sequence {quoted(sequence)} has the split {quoted(unknown[0])}; "
            "write train, val or test, or ignore the column with dataset.split_column=''."
        )
    default = TRAIN if for_training else TEST
    splits = given.map({text: name or text or default for text, name in names.items()})
    sequences = sequences.assign(
        split=np.where(labelled, splits.to_numpy(dtype=object), UNLABELLED)
    )
    if for_training and not labelled.all():
        unlabelled = counted(int((~labelled).sum()), "unlabelled sequence")
        return sequences.noting(f"{unlabelled} will be predicted and not scored.")
    return sequences
