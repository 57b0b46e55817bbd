"""The user's own log."""

import numpy as np

from intentinf.data.config import EventsConfig
from intentinf.data.corpus import SEQUENCE_COLUMNS, TEST, TRAIN, UNLABELLED, Corpus
from intentinf.data.labels import caseless
from intentinf.data.logs.columns import Wanted
from intentinf.data.logs.files import read_table, without_suffix
from intentinf.data.logs.reader import build_corpus, header_of
from intentinf.data.logs.table import Table
from intentinf.data.schema import Schema
from intentinf.data.splits import check_trainable, hold_out, split_name
from intentinf.data.wording import counted, listed, quoted
from intentinf.errors import InputError


def load(config: EventsConfig, *, for_training: bool, saved: Schema) -> Corpus:
    table = read_table(Wanted(saved.completing(config), saved))
    return corpus_from_table(table, config, for_training=for_training, saved=saved)


def corpus_from_table(
    table: Table, config: EventsConfig, *, for_training: bool, saved: Schema
) -> Corpus:
    header = header_of(table, Wanted(saved.completing(config), saved))
    header.find("sequence")
    header.require("action")
    (header.require if for_training else header.find)("intention")
    header.find("user")
    if not header.find("split") and config.split_column is None and _files_are_splits(table):
        header.roles["split"] = ("file",)
    corpus = build_corpus(table, header)
    if for_training and len(corpus) == 1:
        header.require("sequence")
    if config.intentions is not None:
        corpus = _only(corpus, config.intentions, table.source)
    corpus = _name_splits(corpus, table.source, for_training=for_training)
    if not for_training:
        return corpus
    check_trainable(corpus, table.source)
    if "user" not in header.roles and config.user_column is None:
        corpus = corpus.noting(*_could_be_people(corpus))
    # A log that marks its training part and leaves the rest unlabelled has made its own split.
    has_split = "split" in header.roles and not corpus.is_training.all()
    if config.test_fraction and not has_split:
        return hold_out(corpus, config.test_fraction, config.seed)
    return corpus


def _could_be_people(corpus: Corpus) -> list[str]:
    n_values = corpus.sequences.drop(columns=list(SEQUENCE_COLUMNS)).nunique()
    if not (columns := list(n_values.index[(n_values > 1) & (n_values < len(corpus))])):
        return []
    return [
        "No user column was found, so splits and folds are by sequence, and one person may be on "
        f"both sides. Columns that could be people: {listed(columns)}; if one is, set "
        "dataset.user_column=NAME ('' for none)."
    ]


def _files_are_splits(table: Table) -> bool:
    files = [] if table.files is None else table.files.values
    return len(files) > 1 and all(split_name(without_suffix(name)) for name in files)


def _only(corpus: Corpus, wanted: list[str], source: str) -> Corpus:
    known = {caseless(name): name for name in corpus.intentions}
    keys = dict.fromkeys(caseless(str(name)) for name in wanted)
    if unknown := [key for key in keys if key not in known]:
        raise InputError(
            f"{source} has no intention {listed(unknown)}; "
            f"choose dataset.intentions among {listed(corpus.intentions)}."
        )
    kept = corpus.among(tuple(known[key] for key in keys))
    if dropped := len(corpus) - len(kept):
        return kept.noting(f"Left out {counted(dropped, 'sequence')} of other intentions.")
    return kept


def _name_splits(corpus: Corpus, source: str, *, for_training: bool) -> Corpus:
    labelled = corpus.labels >= 0
    given = corpus.sequences["split"]
    names = {text: split_name(text) for text in given[labelled].unique()}
    unknown = [text for text, name in names.items() if name is None]
    if for_training and unknown and set(names) != {""}:
        sequence = corpus.sequences["sequence_id"][labelled & (given == unknown[0])].iloc[0]
        raise InputError(
            f"{source}: sequence {quoted(sequence)} has the split {quoted(unknown[0])}; "
            "write train, val or test, or ignore the column with dataset.split_column=''."
        )
    default = TRAIN if for_training else TEST
    splits = given.map({text: name or text or default for text, name in names.items()})
    corpus = corpus.assign(split=np.where(labelled, splits.to_numpy(dtype=object), UNLABELLED))
    if for_training and not labelled.all():
        unlabelled = counted(int((~labelled).sum()), "unlabelled sequence")
        return corpus.noting(f"{unlabelled} will be predicted and not scored.")
    return corpus
