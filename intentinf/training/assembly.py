"""From finished jobs to a calibrated model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch

from intentinf.bayes.prior import learn_prior
from intentinf.data.copies import fingerprints, originals
from intentinf.data.corpus import Corpus
from intentinf.data.folds import deal_folds, people
from intentinf.errors import InputError
from intentinf.recognition.calibration import Calibration
from intentinf.recognition.counts import Counts
from intentinf.recognition.ensemble import Ensemble
from intentinf.recognition.held_out import HeldOut
from intentinf.recognition.model import Model
from intentinf.recognition.parts import Parts
from intentinf.recognition.reading import Reading
from intentinf.training.calibrating import fit_calibration
from intentinf.training.config import Recipe
from intentinf.training.study import WEIGHTS, Study, derive_seed

# Past these, more held-out sequences would only cost time and make the model larger.
_MOST_SEQUENCES = 4000
_MOST_CELLS = 1_000_000  # steps × intentions
_FEWEST_SEQUENCES = 300
_PARTS = 3


def assemble(corpus: Corpus, recipe: Recipe, folders: Mapping[str | None, Path]) -> Model:
    """`folders` has each trained intention's job, or the shared job under None."""
    intentions = tuple(name for name in corpus.intentions if name in folders or None in folders)
    if len(intentions) < 2:
        raise InputError("Telling intentions apart takes at least two; train more of them.")
    study = Study.of(corpus, recipe).among([corpus.intentions.index(name) for name in intentions])
    n_actions = len(study.vocabulary)
    jobs = [folders[None]] if None in folders else [folders[name] for name in intentions]
    ensemble = load_ensemble(recipe, jobs, len(study.held_out), n_actions, len(intentions))

    training = corpus.take(corpus.is_training).among(intentions)
    # A copy is no second opinion.
    is_original = originals(training) == np.arange(len(training))
    calibration, held_out = Calibration.plain(n_actions), None
    if (usable := study.held_out.any(axis=0) & is_original).any():
        reading, sequences = _read_held_out(study, usable, ensemble, recipe.seed)
        calibration, held_out = _calibrate(reading, training.take(sequences), n_actions, recipe)
    return Model(
        Parts(
            intentions=intentions,
            vocabulary=study.vocabulary,
            network=dict(recipe.model),
            ensemble=ensemble,
            counts=Counts.of(study.tokens, study.labels, n_actions, len(intentions)),
            calibration=calibration,
            held_out=held_out,
            simulated=corpus.simulated,
            prior=learn_prior(study.labels[is_original], len(intentions)),
            schema=corpus.schema,
            trained_on=np.unique(fingerprints(training)),
        )
    )


def load_ensemble(
    recipe: Recipe, jobs: Sequence[Path], n_folds: int, n_actions: int, n_intentions: int
) -> Ensemble:
    ensemble = Ensemble.untrained(recipe.model, len(jobs), n_folds, n_actions, n_intentions)
    for networks, folder in zip(ensemble.module, jobs, strict=True):
        try:
            networks.load_state_dict(safetensors.torch.load((folder / WEIGHTS).read_bytes()))
        except (FileNotFoundError, safetensors.SafetensorError) as error:
            raise InputError(f"The weights in {folder} are damaged; delete that folder.") from error
    return ensemble


def _read_held_out(
    study: Study, usable: np.ndarray, ensemble: Ensemble, seed: int
) -> tuple[Reading, np.ndarray]:
    """Held-out sequences as read by the fold that did not see them, and which they are."""
    random = np.random.default_rng(derive_seed(seed, "held out"))
    shuffled = random.permutation(np.flatnonzero(usable))
    cells = study.tokens.lengths[shuffled].cumsum() * ensemble.n_intentions
    enough = np.clip(np.searchsorted(cells, _MOST_CELLS), _FEWEST_SEQUENCES, _MOST_SEQUENCES)
    sampled = np.isin(np.arange(len(study.labels)), shuffled[:enough])

    readings, sequences = [], []
    for fold, held_out in enumerate(study.held_out):
        seen = study.tokens.take(~held_out), study.labels[~held_out]
        counts = Counts.of(*seen, ensemble.n_actions, ensemble.n_intentions)
        tokens = study.tokens.take(held_out & sampled)
        readings.append(Reading.of(tokens, ensemble.of_fold(fold), counts))
        sequences.append(np.flatnonzero(held_out & sampled))
    return Reading.join(readings), np.concatenate(sequences)


def _calibrate(
    reading: Reading, read: Corpus, n_actions: int, recipe: Recipe
) -> tuple[Calibration, HeldOut]:
    def fit(chosen: np.ndarray) -> Calibration:
        if not (recipe.calibration.enabled and chosen.any()):
            return Calibration.plain(n_actions)
        without = recipe.calibration.without
        return fit_calibration(reading.take(chosen), read.labels[chosen], n_actions, without)

    # The record that scores and thresholds rest on must be new to the calibration too.
    parts = deal_folds(read, _PARTS, derive_seed(recipe.seed, "calibration"))
    record = np.empty(reading.evidence[:, 0].shape, dtype=np.float32)
    for part in np.unique(parts):
        scored = fit(parts != part).log_likelihood(reading.take(parts == part))
        record[reading.tokens.steps_of(parts == part)] = scored.values
    held_out = HeldOut(reading.tokens.like(record), reading.misfit(), read.labels, people(read))
    return fit(np.ones(len(read), dtype=bool)), held_out
