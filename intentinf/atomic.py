"""Files that a kill or a full disk cannot leave half written, and the checks on reading them."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from intentinf.errors import InputError

DRAFT_PREFIX = ".draft-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft path to write a file or a new folder to; it becomes `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name ends as the target's does, because writers choose their format by suffix.
    draft = path.with_name(f"{DRAFT_PREFIX}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield an empty folder from which files can be moved into `folder`. The rest is deleted."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=folder) as draft:
        yield Path(draft)


def remove_drafts(folder: Path) -> None:
    """Clear what a killed writer left. Only the holder of the folder's lock may."""
    for draft in folder.glob(f"{DRAFT_PREFIX}*"):
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()


def write_json(content: Any, path: Path) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", "utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        content = json.loads(path.read_text("utf-8"))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}); use a new output_dir.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is not this program's; use another folder.")
    return content


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
