"""The small files that the pipeline keeps its books in."""

import hashlib
import json
import shutil
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from intentinf.atomic import DRAFT_PREFIX, atomic
from intentinf.errors import InputError

FORMAT_VERSION = 2
NETWORK_CODE = "the network's code"


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def module_digest(name: str) -> str:
    return file_digest(Path(str(import_module(name).__file__)))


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


def remove_drafts(folder: Path) -> None:
    """Clear what a killed writer left. Only the holder of the folder's lock may."""
    for draft in folder.glob(f"{DRAFT_PREFIX}*"):
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()
