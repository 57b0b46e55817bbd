"""A job's record of how it ended. A job never raises: Hydra would then skip the callback."""

import logging
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from intentinf.errors import InputError, IntentinfError
from intentinf.pipeline import console
from intentinf.pipeline.files import file_digest, read_json, remove_drafts, write_json

logger = logging.getLogger(__name__)

MANIFEST, LOG, LOCK = "manifest.json", "job.log", "lock"


def run_once(folder: Path, label: str, work: Callable[[], dict[str, Any]]) -> None:
    """Do `work`, which writes into `folder`, unless it has been done."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Variants may share a job, and a killed launch may have left one running.
        with FileLock(folder / LOCK):
            if _is_intact(folder):
                logger.info("%s: already done", label)
                return
            remove_drafts(folder)
            (folder / MANIFEST).unlink(missing_ok=True)
            summary = work()
            files = {
                path.name: file_digest(path)
                for path in folder.iterdir()
                if path.is_file() and path.name not in (LOG, LOCK)
            }
            done = {"job": label, "status": "done", "summary": summary, "files": files}
            write_json(done, folder / MANIFEST)
    except Exception as error:
        cause = console.cause(error)
        logger.error("%s: %s", label, cause)
        with suppress(OSError):  # The cause may be a full disk.
            write_json({"job": label, "status": "failed", "cause": cause}, folder / MANIFEST)
            (folder / LOG).write_text(traceback.format_exc(), "utf-8")


def summary_of(folder: Path, label: str) -> dict[str, Any]:
    """What a finished job returned."""
    manifest = read_json(folder / MANIFEST)
    if not manifest:
        raise IntentinfError(f"the job for {label} did not finish.")
    if manifest["status"] != "done":
        raise IntentinfError(f"the job for {label} failed: {manifest['cause']} ({folder / LOG})")
    return manifest["summary"]


def _is_intact(folder: Path) -> bool:
    try:
        manifest = read_json(folder / MANIFEST)
    except InputError:
        return False
    if manifest.get("status") != "done":
        return False
    for name, digest in manifest["files"].items():
        if not (folder / name).exists() or file_digest(folder / name) != digest:
            logger.warning("%s is damaged, so its job runs again.", folder / name)
            (folder / name).unlink(missing_ok=True)
            return False
    return True
