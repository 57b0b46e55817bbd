"""evidence.npz: written by every run, and by users with networks of their own."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intentinf.atomic import atomic
from intentinf.bayes.evidence import EVIDENCE_COLUMNS, POOLED, Evidence
from intentinf.bayes.own_evidence import check_log_p, evidence_from_arrays
from intentinf.data.ragged import Ragged
from intentinf.errors import InputError

FORMAT_VERSION = 2
OWN_COLUMN = "column:"
_WIDEST_TEXT = 200  # NumPy pads every string to the longest
_KEYS = {
    *("format_version", "p", "log_p", "lengths", "intentions", "actions", "action_names"),
    *(
        "calibrated",
        "prior",
        "trained_on",
        "novelty",
        "simulated",
        "virtual_users",
        *EVIDENCE_COLUMNS,
    ),
}


def save_evidence(evidence: Evidence, path: Path) -> None:
    arrays: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "log_p": evidence.log_p.values,
        "lengths": evidence.log_p.lengths,
        "intentions": np.array(evidence.intentions, dtype=str),
        "action_names": _array_of(list(evidence.action_names)),
        "simulated": evidence.simulated,
        "virtual_users": evidence.virtual_users,
    }
    if POOLED in evidence.sources:
        arrays["calibrated"] = evidence.moves.cumsum().values
    for key in ("prior", "trained_on", "novelty"):
        if getattr(evidence, key) is not None:
            arrays[key] = getattr(evidence, key)
    if evidence.actions is not None:
        arrays["actions"] = evidence.actions.values
    for name, column in evidence.table.items():
        key = str(name) if name in EVIDENCE_COLUMNS else f"{OWN_COLUMN}{name}"
        arrays[key] = _array_of(column.tolist())
    with atomic(Path(path)) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def load_evidence(path: Path) -> Evidence:
    """Read and check a file in the format of docs/evidence.md."""
    try:
        with Path(path).open("rb") as handle, np.lib.npyio.NpzFile(handle) as file:
            arrays = dict(file)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is damaged or not an .npz file; use numpy.savez.") from error
    except ValueError as error:
        raise InputError(
            f"{path} holds Python objects, which are never loaded; join the sequences with "
            "numpy.concatenate, add `lengths`, and save text with dtype=str."
        ) from error
    try:
        return _evidence_from(arrays)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _evidence_from(arrays: Mapping[str, np.ndarray]) -> Evidence:
    if np.asarray(arrays.get("format_version", 1)).tolist() not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"its format is {arrays['format_version']}; upgrade intentinf to read it.")
    if unknown := [key for key in arrays if key not in _KEYS and not key.startswith(OWN_COLUMN)]:
        raise InputError(f"unknown array `{unknown[0]}`; the names are {', '.join(sorted(_KEYS))}.")
    if ("p" in arrays) == ("log_p" in arrays) or "lengths" not in arrays:
        raise InputError("it needs `lengths` and one of `p` and `log_p`.")
    lengths = arrays["lengths"]
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or (lengths < 0).any():
        raise InputError("`lengths` must list each sequence's number of steps, as integers.")

    def by_step(key: str) -> Ragged:
        if arrays[key].shape[:1] != (lengths.sum(),):
            raise InputError(
                f"`{key}` has shape {arrays[key].shape}, but `lengths` adds up to {lengths.sum()}; "
                "join the sequences along the first axis, without padding."
            )
        return Ragged.from_lengths(arrays[key], lengths)

    columns = {
        key.removeprefix(OWN_COLUMN): _text(key, values)
        for key, values in arrays.items()
        if key in EVIDENCE_COLUMNS or key.startswith(OWN_COLUMN)
    }
    if wrong := [name for name, column in columns.items() if len(column) != len(lengths)]:
        raise InputError(f"`{wrong[0]}` needs one entry for each of the {len(lengths)} sequences.")
    actions = by_step("actions") if "actions" in arrays else None
    given = evidence_from_arrays(
        by_step("log_p" if "log_p" in arrays else "p"),
        actions=actions,
        log="log_p" in arrays,
        intentions=_text("intentions", arrays["intentions"]) if "intentions" in arrays else None,
        sequences=pd.DataFrame(columns) if columns else None,
    )
    if "calibrated" in arrays:
        calibrated = by_step("calibrated")
        if calibrated.values.shape != given.log_p.values.shape:
            raise InputError("`calibrated` must have a row per step and a column per intention.")
        check_log_p(calibrated)
        given = given.pooled_to(calibrated)
    action_names = tuple(_text("action_names", arrays.get("action_names", np.empty(0))))
    if action_names and actions and not np.isin(actions.values, range(len(action_names))).all():
        raise InputError("`actions` must be indices into `action_names`.")
    trained_on = arrays.get("trained_on")
    if trained_on is not None and (trained_on.shape, trained_on.dtype) != (lengths.shape, bool):
        raise InputError("`trained_on` must be true or false for each sequence.")
    # A prediction may meet a label that its model lacks. In a hand-made file that is a slip.
    strangers = sorted(set(given.table["true_intention"]) - {"", *given.intentions})
    if strangers and "format_version" not in arrays:
        raise InputError(
            f"the true_intention {strangers[0]!r} is none of {', '.join(given.intentions)}; "
            "use the names in `intentions`, or '' where it is unknown."
        )
    return replace(
        given,
        action_names=action_names,
        simulated=bool(np.any(arrays.get("simulated", False))),
        virtual_users=bool(np.any(arrays.get("virtual_users", False))),
        prior=_prior(arrays["prior"], given) if "prior" in arrays else None,
        trained_on=trained_on,
        novelty=by_step("novelty").values if "novelty" in arrays else None,
    )


def _prior(prior: np.ndarray, evidence: Evidence) -> np.ndarray:
    width = len(evidence.intentions)
    fits = prior.shape in ((width,), (len(evidence.log_p), width)) and prior.dtype.kind == "f"
    if not (fits and (prior >= 0).all() and np.allclose(prior.sum(axis=-1), 1)):
        raise InputError(f"`prior` must be {width} probabilities that add up to 1.")
    return prior


def _array_of(texts: list[str]) -> np.ndarray:
    is_wide = max(map(len, texts), default=0) > _WIDEST_TEXT
    return np.array(json.dumps(texts, ensure_ascii=False) if is_wide else texts, dtype=str)


def _text(key: str, values: np.ndarray) -> list[str]:
    if values.ndim == 0:
        with suppress(ValueError):
            if isinstance(texts := json.loads(str(values)), list):
                return list(map(str, texts))
    if values.ndim != 1:
        raise InputError(f"`{key}` must be a flat list, but has shape {values.shape}.")
    return values.astype(str).tolist()
