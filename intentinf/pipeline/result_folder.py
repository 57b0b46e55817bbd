"""A result folder's files, and the record that keeps two runs from ever sharing one."""

import json
import logging
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intentinf.atomic import atomic, file_digest, read_json, remove_drafts, staging, write_json
from intentinf.data.ragged import Ragged
from intentinf.errors import InputError
from intentinf.pipeline.settings import OWN_CODE
from intentinf.reporting.spreadsheet import read_csv

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
POSTERIORS = "posteriors.csv"
METRICS = "metrics.json"
EVIDENCE = "evidence.npz"
BASELINES = "baselines.npz"
TRAINING = "training.json"
VALIDATION = "validation.csv"
POOLED = "pooled.csv"
DRAWS = "draws.nc"
REPORT = "report.html"
MODEL = "model"
RECORD = "run.json"
WANDB_IDS = "wandb_ids.csv"
BEFORE_SAMPLING = "before_sampling"  # no part of a complete result, so it may be deleted
CONTENT = (
    *(POSTERIORS, METRICS, EVIDENCE, BASELINES, TRAINING, DRAWS, REPORT, MODEL, WANDB_IDS),
    *(VALIDATION, POOLED, "figures", "tables"),
)
MOST_DIFFERENCES = 5
COMPARISON = ("comparison.csv", "comparison.html", "comparison.tex")
COMPARISONS_WRITTEN = ".comparisons.json"  # their checksums, by which we know our own


def check_free(folder: Path, identity: dict[str, Any]) -> None:
    """Refuse a folder that holds anything but this very run."""
    record, found = read_record(folder), _content_of(folder)
    if not record:
        if found:
            raise InputError(
                f"{folder} already holds {found[0]}, which is not this run's; use a new output_dir."
            )
        return
    if record["format_version"] < FORMAT_VERSION:
        raise InputError(
            f"{folder} holds the run of an earlier release; use a new output_dir. "
            "task=infer and task=predict still open it."
        )
    # Through JSON, where a tuple is a list. A section that one side lacks is not yet decided.
    now, before = json.loads(json.dumps(identity)), record["identity"]
    if not found:
        # Mending a class that failed runs all its jobs anew.
        before = {key: value for key, value in before.items() if key not in OWN_CODE.values()}
    differences = [
        difference
        for section in now
        if section in before
        for difference in _differences(section, before[section], now[section])
    ]
    if differences:
        raise InputError(
            f"{folder} holds another run ({'; '.join(differences[:MOST_DIFFERENCES])}); "
            "use a new output_dir. To change only the Bayesian stage, use task=infer."
        )


def read_record(folder: Path) -> dict[str, Any]:
    """Empty if the folder has none."""
    if not (folder / RECORD).exists():
        return {}
    record = read_json(folder / RECORD)
    version = record.get("format_version")
    if type(version) is not int or not isinstance(record.get("identity"), dict):
        raise InputError(f"{folder / RECORD} is not this program's; use another folder.")
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} has format {version}; upgrade intentinf to open it.")
    return record


@contextmanager
def adding_to(folder: Path) -> Iterator[Path]:
    """Yield a place to write results. One that the folder has stays: it may have been edited."""
    with staging(folder) as draft:
        yield draft
        for path in sorted(filter(Path.is_file, draft.rglob("*"))):
            target = folder / path.relative_to(draft)
            if not target.exists():
                target.parent.mkdir(exist_ok=True)
                path.replace(target)
            elif target.parent == folder and file_digest(target) != file_digest(path):
                logger.info("Kept %s as it is; delete it to have it written anew.", target)


def check_comparison(folder: Path) -> list[str]:
    """Refuse a comparison that is not as we left it. Returns the checksums of ours."""
    written = read_json(folder / COMPARISONS_WRITTEN).get("sha256", [])
    for path in (folder / name for name in COMPARISON):
        if path.exists() and file_digest(path) not in written:
            raise InputError(
                f"{path} was edited or is not this program's; move it, or use a new output_dir."
            )
    return written


@contextmanager
def replacing_comparison(folder: Path) -> Iterator[Path]:
    """Yield a place to write it. A sweep may gain variants, so this one result is replaced."""
    with staging(folder) as draft:
        yield draft
        written = {*check_comparison(folder), *(file_digest(draft / name) for name in COMPARISON)}
        write_json({"sha256": sorted(written)}, folder / COMPARISONS_WRITTEN)
        for name in COMPARISON:
            (draft / name).replace(folder / name)


def claim(folder: Path, identity: dict[str, Any]) -> None:
    record = read_json(folder / RECORD)
    identity = record.get("identity", {}) | identity
    write_json({**record, "format_version": FORMAT_VERSION, "identity": identity}, folder / RECORD)
    remove_drafts(folder)


def mark_complete(folder: Path, config: dict[str, Any], versions: dict[str, str]) -> None:
    files = _content_of(folder)
    record = read_json(folder / RECORD) | {"config": config, "versions": versions, "files": files}
    write_json(record, folder / RECORD)


def is_complete(folder: Path) -> bool:
    files = read_record(folder).get("files", [])
    return bool(files) and all((folder / name).exists() for name in files)


def save_baselines(baselines: Mapping[str, Ragged], path: Path) -> None:
    """Each one's probabilities after every step, in the order of the evidence's steps."""
    if baselines:
        arrays: dict[str, Any] = {name: ragged.values for name, ragged in baselines.items()}
        with atomic(path) as draft:
            np.savez(draft, **arrays)


def load_baselines(path: Path, steps: Ragged) -> dict[str, Ragged]:
    """Empty if there is no such file."""
    if not path.exists():
        return {}
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            baselines = {name: steps.like(arrays[name]) for name in arrays}
    except (EOFError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged ({error}); delete it.") from error
    if any(ragged.values.shape != steps.values.shape for ragged in baselines.values()):
        raise InputError(f"{path} belongs to other evidence; delete it, or set baselines=false.")
    return baselines


def load_validation(folder: Path) -> pd.DataFrame | None:
    path = folder / VALIDATION
    return read_csv(path, ["person", "log_loss"]) if path.exists() else None


def _content_of(folder: Path) -> list[str]:
    return [name for name in CONTENT if (folder / name).exists()]


def _differences(key: str, before: Any, now: Any) -> Iterator[str]:
    if before == now:
        return
    if not (isinstance(before, dict) and isinstance(now, dict)):
        changed = "has changed" if key.startswith("the ") else f"was {before} and is now {now}"
        yield f"{key} {changed}"
    elif before.get("name") != now.get("name"):
        yield from _differences(key, before.get("name"), now.get("name"))
    else:
        for name in before | now:
            yield from _differences(f"{key}.{name}", before.get(name), now.get(name))
