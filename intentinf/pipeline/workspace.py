"""`output_dir/work`: what a launch shares with its jobs, and what a second launch reuses."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

from filelock import FileLock, Timeout

from intentinf.data.corpus import Corpus
from intentinf.data.storage import read_corpus, save_corpus
from intentinf.errors import IntentinfError
from intentinf.pipeline.files import (
    FORMAT_VERSION,
    fingerprint,
    read_json,
    remove_drafts,
    write_json,
)
from intentinf.pipeline.schema import Settings
from intentinf.reporting.wandb_session import Sweep


@dataclass
class Plan:
    """What a job cannot tell from its own config."""

    corpora: dict[str, str]  # the digest of the corpus that each data set's settings gave
    swept: list[str]  # the keys whose values name a variant
    complete: list[str]  # the variants that need no job
    search: bool
    jobs_at_once: int  # on one machine

    def digest(self, settings: Settings) -> str:
        return self.corpora[dataset_key(settings)]


def dataset_key(settings: Settings) -> str:
    return fingerprint(asdict(settings.dataset))


class Workspace:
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
        for folder in (
            self.output_dir,
            self.folder,
            self.folder / "corpora",
            self.folder / "baselines",
        ):
            remove_drafts(folder)
        return lock

    def write_plan(self, plan: Plan) -> None:
        write_json(asdict(plan), self.folder / "plan.json")

    def read_plan(self) -> Plan:
        return Plan(**read_json(self.folder / "plan.json"))

    def store_corpus(self, corpus: Corpus, digest: str) -> None:
        save_corpus(corpus, self._corpus_path(digest))

    def corpus(self, digest: str) -> Corpus:
        return _read_once(self._corpus_path(digest))

    def job(self, digest: str, settings: Settings, intention: str | None) -> Path:
        """Named by what it computes, so that variants which differ only later share it."""
        key = fingerprint(FORMAT_VERSION, digest, settings.learning, intention)
        return self.folder / "jobs" / key

    def baselines(self, digest: str, intentions: tuple[str, ...]) -> Path:
        return self.folder / "baselines" / f"{fingerprint(FORMAT_VERSION, digest, intentions)}.npz"

    def shards(self, variant: str) -> Path:
        return self.folder / "shards" / (variant or "result")

    @property
    def trials(self) -> Path:
        return self.folder / "trials"

    def wandb_sweep(self, settings: Settings) -> Sweep:
        return Sweep(settings.wandb, self.output_dir, group=self.output_dir.resolve().name)

    def _corpus_path(self, digest: str) -> Path:
        return self.folder / "corpora" / f"{digest}.npz"


_read_once = lru_cache(maxsize=1)(read_corpus)
