"""The parts of a trained model, which tracking, prediction and storage all work from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from intentinf.data.schema import Schema
from intentinf.data.vocabulary import Vocabulary
from intentinf.recognition.calibration import Calibration
from intentinf.recognition.counts import Counts
from intentinf.recognition.ensemble import Ensemble
from intentinf.recognition.held_out import HeldOut


@dataclass(frozen=True, eq=False)
class Parts:
    intentions: tuple[str, ...]
    vocabulary: Vocabulary
    network: dict[str, Any]  # the description that `build_network` takes
    ensemble: Ensemble
    counts: Counts
    calibration: Calibration
    held_out: HeldOut | None
    simulated: bool  # whether it learnt from simulated data
    prior: np.ndarray  # learnt from the training labels
    schema: Schema
    trained_on: np.ndarray  # the training sequences' fingerprints; format 1 kept none
