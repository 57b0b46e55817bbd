"""The text formatting study (Zhang et al. 2022), as a preset of the log reader."""

import re

import numpy as np

from intentinf.data.config import KeyboardMouseConfig
from intentinf.data.corpus import TEST, TRAIN, UNLABELLED, Corpus
from intentinf.data.labels import caseless
from intentinf.data.logs.columns import Wanted
from intentinf.data.logs.files import read_table
from intentinf.data.logs.reader import build_corpus, header_of
from intentinf.data.schema import Schema
from intentinf.data.splits import check_trainable
from intentinf.data.wording import counted, quoted
from intentinf.errors import InputError


def load(config: KeyboardMouseConfig, *, for_training: bool, saved: Schema) -> Corpus:
    wanted = Wanted(saved.completing(config), saved)
    table = read_table(wanted)
    header = header_of(table, wanted)
    user, rule = header.require("user"), header.require("intention")
    if config.sequence_column is None and not (saved.columns and header.find("sequence")):
        header.require("repetition")
        header.roles["sequence"] = (*user, *rule, *header.roles.pop("repetition"))
    else:
        header.require("sequence")
    header.require("action")
    if config.leave_out:
        word = caseless(config.leave_out)
        custom = table.coded(rule[0]).where(lambda name: word in caseless(name))
        if custom.any():
            note = f"Left out {counted(custom.sum(), 'row')} whose rule has {quoted(word)} in it."
            table = table.take(~custom).noting(note)
    corpus = build_corpus(table, header)
    numbers = [_number(name, table.source) for name in corpus.sequences["user"]]
    tested = np.isin(numbers, config.test_users)
    splits = np.where(corpus.labels < 0, UNLABELLED, np.where(tested, TEST, TRAIN))
    corpus = corpus.assign(split=splits)
    if for_training:
        if config.test_users and not tested.any():
            raise InputError(
                f"{table.source} has none of the participants {list(config.test_users)}; "
                "choose those to test on with dataset.test_users=[1,2]."
            )
        check_trainable(corpus, table.source)
    return corpus


def _number(participant: str, source: str) -> int:
    numbers = re.findall(r"\d+", participant)
    if len(numbers) != 1:
        raise InputError(
            f"{source}: the participant {quoted(participant)} has no single number, as 7 or P07 "
            "have; rename them, or use dataset=events."
        )
    return int(numbers[0])
