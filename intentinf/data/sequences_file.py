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
from intentinf.data.candidates import Candidates
from intentinf.data.schema import Schema
from intentinf.data.sequences import Sequences
from intentinf.errors import InputError

FORMAT_VERSION = 2


def save_sequences(sequences: Sequences, path: Path) -> None:
    header = {"format_version": FORMAT_VERSION, "name": sequences.name, "notes": sequences.notes}
    header |= {"schema": asdict(sequences.schema), "unused": sequences.unused}
    text = json.dumps(header | _content(sequences)).encode()
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, header=np.frombuffer(text, np.uint8), **_arrays(sequences))


def read_sequences(path: Path) -> Sequences:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            arrays = dict(stored)
        header = json.loads(arrays["header"].tobytes())
        codes, lengths = arrays["actions"], np.diff(arrays["offsets"])
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} holds no saved sequences ({error}); delete it.") from error
    if header.pop("format_version") > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer intentinf; upgrade to read it.")
    table = pd.DataFrame(header.pop("sequences")).astype(str)
    steps = {"action": pd.Categorical.from_codes(codes, header.pop("action_names"))}
    for number, (name, categories) in enumerate(header.pop("steps", ())):
        cells = arrays[f"steps_{number}"]
        steps[name] = cells if categories is None else pd.Categorical.from_codes(cells, categories)
    if "candidates" in arrays:
        header["candidates"] = Candidates(arrays["candidates"], *[arrays["chances"]] * 2)
    schema = Schema.from_json(header.pop("schema", {}))
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in header.items()
    }
    return Sequences(
        steps=pd.DataFrame(steps), lengths=lengths, table=table, schema=schema, **fields
    )


def sequences_digest(sequences: Sequences) -> str:
    """Equal for equal content, whatever file it came from."""
    digest = hashlib.sha256(json.dumps(_content(sequences), sort_keys=True).encode())
    for array in _arrays(sequences).values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _arrays(sequences: Sequences) -> dict[str, Any]:
    actions = sequences.actions
    arrays = {"offsets": actions.offsets.astype("<i8"), "actions": actions.values.astype("<i4")}
    for number, (_, column) in enumerate(sequences.steps.iloc[:, 1:].items()):
        cells = column.cat.codes if column.dtype == "category" else column
        arrays[f"steps_{number}"] = cells.to_numpy()
    if candidates := sequences.candidates:
        arrays |= {"candidates": candidates.actions, "chances": candidates.chances}
    return arrays


def _content(sequences: Sequences) -> dict[str, Any]:
    steps = [
        (name, column.cat.categories.tolist() if column.dtype == "category" else None)
        for name, column in sequences.steps.iloc[:, 1:].items()
    ]
    return {
        **({"steps": steps} if steps else {}),
        "action_names": sequences.action_names,
        "intentions": sequences.intentions,
        "sequences": {name: column.tolist() for name, column in sequences.table.items()},
        "case_sensitive": sequences.case_sensitive,
        "simulated": sequences.simulated,
        "virtual_users": sequences.virtual_users,
    }
