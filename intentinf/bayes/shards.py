"""The files of a Bayesian stage's folder, and the way in and out of each."""

import json
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from intentinf.atomic import atomic
from intentinf.bayes.config import SAMPLERS, SamplerConfig
from intentinf.errors import InputError, IntentinfError


@dataclass(frozen=True)
class Plan:
    """The work of one stage, cut into shards."""

    folder: Path
    # Everything that a shard's result depends on. Shards are reused only if all of it matches.
    identity: dict[str, Any]
    prior: list[float]
    n_posteriors: int  # distinct ones
    shard_seconds: list[float]  # estimated, on one core

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls(folder, **json.loads((folder / "plan.json").read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"{folder} holds no readable plan of a Bayesian stage; delete it and run again."
            ) from error

    def write(self) -> None:
        content = {name: value for name, value in vars(self).items() if name != "folder"}
        with atomic(self.folder / "plan.json") as draft:
            draft.write_text(json.dumps(content))

    @property
    def sampler(self) -> SamplerConfig:
        settings = self.identity["sampler"]
        return SAMPLERS[settings["name"]](**settings)

    @property
    def n_shards(self) -> int:
        return len(self.shard_seconds)

    @property
    def pending(self) -> list[int]:
        """The shards with no result yet, or with a damaged one."""
        return [index for index in range(self.n_shards) if not self.is_finished(index)]

    @property
    def seconds(self) -> float:
        """Roughly how long the pending shards take on one core."""
        return sum(self.shard_seconds[index] for index in self.pending)

    def is_finished(self, index: int) -> bool:
        try:
            with zipfile.ZipFile(self.result(index)) as file:
                return file.testzip() is None
        except (FileNotFoundError, zipfile.BadZipFile):
            return False

    def task(self, index: int) -> Path:
        return self.folder / "tasks" / f"{index}.npz"

    def result(self, index: int) -> Path:
        return self.folder / "results" / f"{index}.npz"


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic(path) as draft:
        np.savez(draft, **arrays)


def read_arrays(path: Path, names: Iterable[str]) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as handle, np.lib.npyio.NpzFile(handle) as file:
            return {name: file[name] for name in names}
    except (OSError, zipfile.BadZipFile) as error:
        raise IntentinfError(f"{path} is missing or damaged; run the command again.") from error
