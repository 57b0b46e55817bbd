"""The text formatting study (Zhang et al. 2022), as a preset of the log reader."""

import re

import numpy as np

from intentinf.data.config import KeyboardMouseConfig
from intentinf.data.formats.folders import read_log
from intentinf.data.labels import caseless, counted, quoted
from intentinf.data.logs.categories import where
from intentinf.data.logs.columns import Wanted
from intentinf.data.logs.reader import build_sequences, find_actions, header_of, labelled
from intentinf.data.schema import Schema
from intentinf.data.sequences import TEST, TRAIN, UNLABELLED, Sequences
from intentinf.data.splits import check_trainable
from intentinf.errors import InputError


def load(config: KeyboardMouseConfig, *, for_training: bool, saved: Schema) -> Sequences:
    wanted = Wanted(saved.completing(config), saved)
    log = labelled(read_log(wanted), wanted)
    header = header_of(log, wanted)
    user, rule = header.require("user"), header.require("intention")
    if config.sequence_column is None and not (saved.columns and header.find("sequence")):
        header.require("repetition")
        header.roles["sequence"] = (*user, *rule, *header.roles.pop("repetition"))
    else:
        header.require("sequence")
    layout = find_actions(header)
    if config.leave_out:
        word = caseless(config.leave_out)
        custom = where(log.labels(rule[0]), lambda name: word in caseless(name))
        if custom.any():
            note = f"Left out {counted(custom.sum(), 'row')} whose rule has {quoted(word)} in it."
            log = log.take(~custom).noting(note)
    sequences = build_sequences(log, header, layout)
    numbers = [_number(name, log.source) for name in sequences.table["user"]]
    tested = np.isin(numbers, config.test_users)
    splits = np.where(sequences.labels < 0, UNLABELLED, np.where(tested, TEST, TRAIN))
    sequences = sequences.assign(split=splits)
    if for_training:
        if config.test_users and not tested.any():
            raise InputError(
                f"{log.source} has none of the participants {list(config.test_users)}; "
                "choose those to test on with dataset.test_users=[1,2]."
            )
        check_trainable(sequences, log.source)
    return sequences


def _number(participant: str, source: str) -> int:
    numbers = re.findall(r"\d+", participant)
    if len(numbers) != 1:
        raise InputError(
            f"{source}: the participant {quoted(participant)} has no single number, as 7 or P07 "
            "have; rename them, or use dataset=events."
        )
    return int(numbers[0])
