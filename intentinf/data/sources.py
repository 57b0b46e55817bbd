"""A log as the Python API takes it: a DataFrame or a path."""

import logging
from collections.abc import Mapping
from dataclasses import fields
from os import PathLike, fspath
from typing import Any, TypeAlias

import pandas as pd

from intentinf.data.config import EventsConfig
from intentinf.data.corpus import Corpus
from intentinf.data.loading import corpus_from_frame, load_corpus
from intentinf.data.schema import Schema
from intentinf.errors import InputError

Events: TypeAlias = pd.DataFrame | str | PathLike[str] | Corpus

log = logging.getLogger(__name__)


def read_events(
    events: Events, options: Mapping[str, Any], *, for_training: bool, saved: Schema | None = None
) -> Corpus:
    """`options` are the keys of `dataset=events`."""
    known = [field.name for field in fields(EventsConfig) if field.name not in ("name", "path")]
    if unknown := sorted(options.keys() - set(known)):
        raise InputError(f"There is no option {unknown[0]!r}; a log takes {', '.join(known)}.")
    if isinstance(events, Corpus):
        return events
    if isinstance(events, pd.DataFrame):
        corpus = corpus_from_frame(
            events, EventsConfig(**options), for_training=for_training, saved=saved
        )
    elif isinstance(events, str | PathLike):
        config = EventsConfig(path=fspath(events), **options)
        corpus = load_corpus(config, for_training=for_training, saved=saved)
    else:
        raise InputError(f"Give the log as a DataFrame or a path, not as {type(events).__name__}.")
    log.info("%s", corpus.schema)
    for note in corpus.notes:
        log.warning("%s", note)
    return corpus
