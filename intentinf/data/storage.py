"""A corpus in one file that opens at once, and its fingerprint."""

import hashlib
import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intentinf.atomic import atomic
from intentinf.data.corpus import Corpus
from intentinf.data.ragged import Ragged
from intentinf.data.schema import Schema
from intentinf.errors import InputError

FORMAT_VERSION = 2


def save_corpus(corpus: Corpus, path: Path) -> None:
    header = {"format_version": FORMAT_VERSION, "name": corpus.name, "notes": corpus.notes}
    text = json.dumps(header | {"schema": asdict(corpus.schema)} | _content(corpus)).encode()
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(
            file,
            header=np.frombuffer(text, np.uint8),
            actions=corpus.actions.values,
            offsets=corpus.actions.offsets,
        )


def read_corpus(path: Path) -> Corpus:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            actions = Ragged(arrays["actions"], arrays["offsets"])
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a saved corpus ({error}); delete it.") from error
    if header.pop("format_version") > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer intentinf; upgrade to read it.")
    sequences = pd.DataFrame(header.pop("sequences")).astype(str)
    schema = Schema.from_json(header.pop("schema", {}))
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in header.items()
    }
    return Corpus(actions=actions, sequences=sequences, schema=schema, **fields)


def corpus_digest(corpus: Corpus) -> str:
    """Equal for equal content, whatever file it came from."""
    digest = hashlib.sha256(json.dumps(_content(corpus), sort_keys=True).encode())
    digest.update(corpus.actions.offsets.astype("<i8").tobytes())
    digest.update(corpus.actions.values.astype("<i4").tobytes())
    return digest.hexdigest()


def _content(corpus: Corpus) -> dict[str, Any]:
    return {
        "action_names": corpus.action_names,
        "intentions": corpus.intentions,
        "sequences": {name: column.tolist() for name, column in corpus.sequences.items()},
        "case_sensitive": corpus.case_sensitive,
        "simulated": corpus.simulated,
        "virtual_users": corpus.virtual_users,
    }
