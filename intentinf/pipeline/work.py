"""`output_dir/work`: what a launch shares with its jobs, and what a second launch reuses."""

import logging
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from intentinf.atomic import file_digest, read_json, remove_drafts, write_json
from intentinf.data.sequences import Sequences
from intentinf.data.sequences_file import read_sequences, save_sequences
from intentinf.errors import InputError, IntentinfError
from intentinf.pipeline import console
from intentinf.pipeline.result_folder import FORMAT_VERSION
from intentinf.pipeline.settings import Settings, fingerprint
from intentinf.reporting.wandb_session import Destination

logger = logging.getLogger(__name__)

MANIFEST, LOG, LOCK = "manifest.json", "job.log", "lock"


@dataclass
class Plan:
    """What a job cannot tell from its own config."""

    data_sets: dict[str, str]  # the digest of the sequences that each data set's settings gave
    swept: list[str]  # the keys whose values name a variant
    complete: list[str]  # the variants that need no job
    search: bool
    jobs_at_once: int  # on one machine

    def digest(self, settings: Settings) -> str:
        return self.data_sets[dataset_key(settings)]


def dataset_key(settings: Settings) -> str:
    return fingerprint(asdict(settings.dataset))


class WorkFolder:
    def __init__(self, output_dir: str) -> None:
        self.output_dir = Path(output_dir).expanduser()
        self.folder = self.output_dir / "work"

    def lock(self) -> FileLock:
        """Held while the result lives. The system frees it if the process is killed."""
        mark = self.folder / ".intentinf"
        if any(self.folder.glob("*")) and not mark.exists():
            raise IntentinfError(f"{self.folder} is not this program's; use a new output_dir.")
        self.folder.mkdir(parents=True, exist_ok=True)
        mark.touch()
        lock = FileLock(self.folder / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise IntentinfError(
                f"Another launch is writing to {self.output_dir}; wait, or use a new output_dir."
            ) from None
        for folder in (self.output_dir, self.folder, self.folder / "data_sets"):
            remove_drafts(folder)
        return lock

    def write_plan(self, plan: Plan) -> None:
        write_json(asdict(plan), self.folder / "plan.json")

    def read_plan(self) -> Plan:
        return Plan(**read_json(self.folder / "plan.json"))

    def store_sequences(self, sequences: Sequences, digest: str) -> None:
        save_sequences(sequences, self._sequences_path(digest))

    def sequences(self, digest: str) -> Sequences:
        return _read_once(self._sequences_path(digest))

    def job(self, digest: str, settings: Settings, intention: str | None) -> Path:
        """Named by what it computes, so that variants which differ only later share it."""
        key = fingerprint(FORMAT_VERSION, digest, settings.learning, intention)
        return self.folder / "jobs" / key

    def baselines(self, digest: str, intentions: tuple[str, ...]) -> Path:
        return self.folder / "baselines" / fingerprint(FORMAT_VERSION, digest, intentions)

    def shards(self, variant: str) -> Path:
        return self.folder / "shards" / (variant or "result")

    @property
    def trials(self) -> Path:
        return self.folder / "trials"

    def wandb_destination(self, settings: Settings) -> Destination:
        return Destination(settings.wandb, self.output_dir, group=self.output_dir.resolve().name)

    def _sequences_path(self, digest: str) -> Path:
        return self.folder / "data_sets" / f"{digest}.npz"


_read_once = lru_cache(maxsize=1)(read_sequences)


def run_once(folder: Path, label: str, work: Callable[[], dict[str, Any]]) -> bool:
    """Do `work`, which writes into `folder`, unless it has been done. True if it ran now.

    Training jobs, baselines and the sampler's shards all resume by this.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Variants may share a job, and a killed launch may have left one running.
        with FileLock(folder / LOCK):
            if is_done(folder):
                return False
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
        with suppress(OSError):  # The cause may be a full disk.
            failed = {"job": label, "status": "failed", "cause": console.cause(error)}
            write_json(failed, folder / MANIFEST)
            (folder / LOG).write_text(traceback.format_exc(), "utf-8")
        raise
    return True


def summary_of(folder: Path, label: str) -> dict[str, Any]:
    """What a finished job returned."""
    manifest = read_json(folder / MANIFEST)
    if not manifest:
        raise IntentinfError(f"the job for {label} did not finish.")
    if manifest["status"] != "done":
        raise IntentinfError(f"the job for {label} failed: {manifest['cause']} ({folder / LOG})")
    return manifest["summary"]


def is_done(folder: Path) -> bool:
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
