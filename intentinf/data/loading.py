"""A data set's config, or a DataFrame, to a corpus."""

from importlib import import_module
from typing import Any

import pandas as pd

from intentinf.data.config import DATASETS, EventsConfig, LogConfig
from intentinf.data.corpus import Corpus
from intentinf.data.schema import Schema
from intentinf.errors import InputError


def load_corpus(config: Any, *, for_training: bool = True, saved: Schema | None = None) -> Corpus:
    """Read or simulate the data set that one of `DATASETS` describes.

    With `for_training=False` a log needs no labels, and no split is made. `saved` is the schema
    of the model that it is read for.
    """
    for name, config_type in DATASETS.items():
        if isinstance(config, config_type):
            # Each data set has a module of its name, imported only now with its libraries.
            reader = import_module(f"intentinf.data.{name}")
            schema = {"saved": saved or Schema()} if isinstance(config, LogConfig) else {}
            return reader.load(config, for_training=for_training, **schema)
    raise InputError(f"{type(config).__name__} is no data set; use one of {', '.join(DATASETS)}.")


def corpus_from_frame(
    frame: pd.DataFrame,
    config: EventsConfig | None = None,
    *,
    for_training: bool = True,
    saved: Schema | None = None,
) -> Corpus:
    """Read a DataFrame by the rules for a log file."""
    from intentinf.data.events import corpus_from_table
    from intentinf.data.logs.frames import table_from_frame

    table = table_from_frame(frame)
    return corpus_from_table(
        table, config or EventsConfig(), for_training=for_training, saved=saved or Schema()
    )
