"""Sequences in one file that opens at once, and their fingerprint."""

import hashlib
import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intentinf.atomic import atomic
from intentinf.data.schema import Schema
from intentinf.data.sequences import Sequences
from intentinf.errors import InputError

FORMAT_VERSION = 2


def save_sequences(sequences: Sequences, path: Path) -> None:
    header = {"format_version": FORMAT_VERSION, "name": sequences.name, "notes": sequences.notes}
    text = json.dumps(header | {"schema": asdict(sequences.schema)} | _content(sequences)).encode()
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(
            file,
            header=np.frombuffer(text, np.uint8),
            actions=sequences.actions.values.astype(np.int32),
            offsets=sequences.actions.offsets,
        )


def read_sequences(path: Path) -> Sequences:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            codes, lengths = arrays["actions"], np.diff(arrays["offsets"])
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} holds no saved sequences ({error}); delete it.") from error
    if header.pop("format_version") > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer intentinf; upgrade to read it.")
    table = pd.DataFrame(header.pop("sequences")).astype(str)
    steps = pd.DataFrame({"action": pd.Categorical.from_codes(codes, header.pop("action_names"))})
    schema = Schema.from_json(header.pop("schema", {}))
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in header.items()
    }
    return Sequences(steps=steps, lengths=lengths, table=table, schema=schema, **fields)


def sequences_digest(sequences: Sequences) -> str:
    """Equal for equal content, whatever file it came from."""
    digest = hashlib.sha256(json.dumps(_content(sequences), sort_keys=True).encode())
    digest.update(sequences.actions.offsets.astype("<i8").tobytes())
    digest.update(sequences.actions.values.astype("<i4").tobytes())
    return digest.hexdigest()


def _content(sequences: Sequences) -> dict[str, Any]:
    return {
        "action_names": sequences.action_names,
        "intentions": sequences.intentions,
        "sequences": {name: column.tolist() for name, column in sequences.table.items()},
        "case_sensitive": sequences.case_sensitive,
        "simulated": sequences.simulated,
        "virtual_users": sequences.virtual_users,
    }
