"""Writes that a kill or a full disk cannot leave half done."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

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
