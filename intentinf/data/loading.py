"""A data set's config, a path or a DataFrame, to its sequences."""

import inspect
import logging
import pkgutil
from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from os import PathLike, fspath
from typing import Any, Protocol, TypeAlias

import pandas as pd

from intentinf.data.config import DATASETS, EventsConfig, LogConfig, OwnReaderConfig
from intentinf.data.schema import Schema
from intentinf.data.sequences import Sequences
from intentinf.errors import InputError


class ArrowTable(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Events: TypeAlias = pd.DataFrame | ArrowTable | str | PathLike[str] | Sequences

logger = logging.getLogger(__name__)


def load_sequences(
    config: Any, *, for_training: bool = True, saved: Schema | None = None
) -> Sequences:
    """Read or simulate the data set that one of `DATASETS` describes.

    With `for_training=False` a log needs no labels, and no split is made. `saved` is the schema
    of the model that it is read for.
    """
    if isinstance(config, OwnReaderConfig):
        return sequences_from_frame(_call(config), config, for_training=for_training, saved=saved)
    for name, config_type in DATASETS.items():
        if isinstance(config, config_type):
            # Each data set has a module of its name, imported only now with its libraries.
            reader = import_module(f"intentinf.data.presets.{name}")
            schema = {"saved": saved or Schema()} if isinstance(config, LogConfig) else {}
            return reader.load(config, for_training=for_training, **schema)
    raise InputError(f"{type(config).__name__} is no data set; use one of {', '.join(DATASETS)}.")


def _call(config: OwnReaderConfig) -> pd.DataFrame:
    try:
        reader = pkgutil.resolve_name(config._target_)
        signature = inspect.signature(reader)
        named = vars(config).keys() & {"path", *signature.parameters} - {"options"}
        shared = {key: getattr(config, key) for key in named if getattr(config, key) is not None}
        options = config.options | shared
        signature.bind(**options)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot call the reader {config._target_}: {error}.") from error
    return reader(**options)


def sequences_from_frame(
    frame: pd.DataFrame | ArrowTable,
    config: EventsConfig | None = None,
    *,
    for_training: bool = True,
    saved: Schema | None = None,
) -> Sequences:
    """Read a DataFrame by the rules for a log file."""
    from intentinf.data.formats.frames import log_from_frame
    from intentinf.data.presets.events import sequences_from_log

    log = log_from_frame(frame)
    return sequences_from_log(
        log, config or EventsConfig(), for_training=for_training, saved=saved or Schema()
    )


def read_events(
    events: Events, options: Mapping[str, Any], *, for_training: bool, saved: Schema | None = None
) -> Sequences:
    """`options` are the keys of `dataset=events`."""
    known = [field.name for field in fields(EventsConfig) if field.name not in ("name", "path")]
    if unknown := sorted(options.keys() - set(known)):
        raise InputError(f"There is no option {unknown[0]!r}; a log takes {', '.join(known)}.")
    if isinstance(events, Sequences):
        return events
    if isinstance(events, str | PathLike):
        config = EventsConfig(path=fspath(events), **options)
        sequences = load_sequences(config, for_training=for_training, saved=saved)
    else:
        sequences = sequences_from_frame(
            events, EventsConfig(**options), for_training=for_training, saved=saved
        )
    logger.info("%s", sequences.schema)
    for note in sequences.notes:
        logger.warning("%s", note)
    return sequences
