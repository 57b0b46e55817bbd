"""The baselines as a job that resumes, and that a spare core can begin during training."""

from typing import Any

from intentinf.data.sequences import Sequences
from intentinf.pipeline.result_folder import BASELINES, save_baselines
from intentinf.pipeline.work import WorkFolder, run_once


def can_be_scored(sequences: Sequences, intentions: tuple[str, ...]) -> bool:
    is_among = sequences.table["intention"].isin(intentions)
    return len(intentions) > 1 and bool((is_among & ~sequences.is_training).any())


def fit_once(work: WorkFolder, digest: str, intentions: tuple[str, ...]) -> None:
    """With one seed for all variants, so that a sweep is measured against the same yardstick."""
    from intentinf.evaluation.baselines import baseline_probabilities

    folder = work.baselines(digest, intentions)

    def fit() -> dict[str, Any]:
        sequences = work.sequences(digest).among(intentions)
        save_baselines(baseline_probabilities(sequences, seed=0), folder / BASELINES)
        return {}

    run_once(folder, "the baselines", fit)
