"""A trained model, as users hold it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from intentinf.bayes.config import (
    LEARNED,
    InferenceConfig,
    SamplerChoice,
    check_alpha,
    study_config,
)
from intentinf.bayes.evidence import Evidence
from intentinf.bayes.probability import Prior, resolve_prior
from intentinf.data.copies import fingerprints
from intentinf.data.labels import caseless, listed
from intentinf.data.limits import check_logits
from intentinf.data.loading import Events, read_events
from intentinf.data.ragged import Ragged
from intentinf.data.schema import Schema
from intentinf.data.sequences import OTHER, TRAIN, Sequences, Vocabulary
from intentinf.errors import InputError
from intentinf.networks.building import class_name, find_class, options_of
from intentinf.networks.config import NETWORKS
from intentinf.networks.interface import Network
from intentinf.recognition import storage
from intentinf.recognition.calibration import Calibration
from intentinf.recognition.config import SOURCE_TARGETS, TrackerConfig
from intentinf.recognition.cues import Cue, Cues, Scales
from intentinf.recognition.decisions import HeldOut
from intentinf.recognition.hypotheses import Hypotheses
from intentinf.recognition.observing import Observer
from intentinf.recognition.pooling import CELLS_IN_CACHE, Pooling, Tally, misfit
from intentinf.recognition.sessions import Sessions
from intentinf.recognition.sources import Source
from intentinf.recognition.sources.ensemble import Description, Sources
from intentinf.recognition.sources.networks import Networks, new_network
from intentinf.recognition.step import Step
from intentinf.recognition.switching import Switching
from intentinf.recognition.tracker import Tracker

_CELLS_PER_CHUNK = 3_000_000  # steps × sources × intentions
_BUILT_IN = {name: config._target_ for name, config in NETWORKS.items()} | SOURCE_TARGETS

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    schema: Schema
    vocabulary: Vocabulary
    network: Description
    sources: Sources
    calibration: Calibration
    trained_on: np.ndarray  # the training sequences' fingerprints; format 1 kept none
    simulated: bool  # whether it learnt from simulated data
    switching: Switching | None = None

    def __repr__(self) -> str:
        return f"Model(intentions={self.intentions}, {len(self.actions)} actions)"

    @property
    def intentions(self) -> tuple[str, ...]:
        return self.calibration.intentions

    @property
    def actions(self) -> tuple[str, ...]:
        return self.vocabulary.names

    @property
    def prior(self) -> dict[str, float]:
        """The one learnt from the training labels."""
        return dict(zip(self.intentions, self.calibration.prior.tolist(), strict=True))

    @property
    def validation_score(self) -> float | None:
        """The log loss of `probability` on held-out training sequences, if any were held out."""
        return self.calibration.validation_score

    @cached_property
    def step(self) -> Step:
        return Step(self.sources, self.calibration.pooling)

    @cached_property
    def observer(self) -> Observer:
        return Observer(self.vocabulary, self.sources.cues, self.schema.features)

    @cached_property
    def hypotheses(self) -> Hypotheses:
        return Hypotheses(self.step)

    @cached_property
    def digest(self) -> str:
        """The same for the same model, wherever it is loaded."""
        return storage.digest_of(self._stored()[1], [self.intentions, self.actions])

    def predict(
        self,
        events: Events,
        *,
        prior: Prior | pd.DataFrame = InferenceConfig.prior,
        fractions: Sequence[float] | str = (1.0,),
        alpha: float = InferenceConfig.alpha,
        sampler: SamplerChoice = "filter",
        switch_rate: float | str = TrackerConfig.switch_rate,
        seed: int = 0,
        **reading: Any,
    ) -> pd.DataFrame:
        """The rows of `posteriors.csv` for a log; `reading` takes the keys of `dataset=events`.

        `fractions="each"` gives every step. A DataFrame as `prior` has a row for each sequence id.
        """
        from intentinf.recognition.prediction import predict

        if study_config(sampler):
            raise InputError("pool_by reads the labels, so it is for intentinf.evaluate.")
        sequences = self.read(events, reading)
        for note in self.mismatches(sequences):
            logger.warning("%s", note)
        return predict(self, sequences, prior, fractions, switch_rate, alpha, sampler, seed)

    def read(self, events: Events, reading: Mapping[str, Any]) -> Sequences:
        """As its training log was read, but for these keys."""
        reading = {"case_sensitive": self.vocabulary.case_sensitive, **reading}
        return read_events(events, reading, for_training=False, saved=self.schema)

    def track(
        self,
        prior: Prior = InferenceConfig.prior,
        *,
        error_rate: float = TrackerConfig.error_rate,
        switch_rate: float | str = TrackerConfig.switch_rate,
        share_window: int = TrackerConfig.share_window,
        alpha: float = InferenceConfig.alpha,
        state: bytes | None = None,
    ) -> Tracker:
        """A tracker for one person. `TrackerConfig` explains the options.

        With a `state` it goes on where that tracker stood, under its options.
        """
        config = TrackerConfig(error_rate, switch_rate, share_window)
        check_alpha(alpha)
        if switch_rate == LEARNED and self.switching is None:
            raise InputError(
                "switch_rate=learned needs a model of a log that was cut with cut=intention; "
                "give a number, such as 0.02."
            )
        if state is None:
            return Tracker(self, prior, alpha, config)
        tracker = Tracker.restored(self, state)
        if config not in (TrackerConfig(), tracker.config):
            raise InputError(f"This state goes on with its own options: {tracker.config}.")
        if prior is not InferenceConfig.prior:
            tracker.prior = prior
        return tracker

    def sessions(self, prior: Prior = InferenceConfig.prior, **options: Any) -> Sessions:
        """Trackers for many people, with the options of `track`."""
        return Sessions(self, self.track(prior, **options))

    def export(self, path: str | PathLike[str], prior: Prior = InferenceConfig.prior) -> None:
        """Write the whole calibrated step as one ONNX file."""
        from intentinf.recognition.exporting import export

        weights = resolve_prior(prior, self.intentions, self.calibration.prior)
        export(self, Path(path).expanduser(), weights)

    def evidence(self, sequences: Sequences) -> Evidence:
        """The networks' evidence and the pooled one, for every sequence."""
        check_logits(sequences.lengths.max(initial=0), len(self.actions))
        spellings = {caseless(name): name for name in self.intentions}
        truth = sequences.table["intention"].map(lambda name: spellings.get(caseless(name), name))
        trained_on = np.isin(self.fingerprints(sequences), self.trained_on)
        split = sequences.table["split"].mask(trained_on & ~sequences.is_training, TRAIN)
        encoded = self.encode(sequences.assign(intention=truth, split=split))
        width = len(self.intentions) * len(self.sources.names)
        pooled, misfits, held_out = [], [], self.calibration.held_out
        for members in encoded.actions.runs(width, _CELLS_PER_CHUNK):
            read = self.sources.read(encoded.take(members))
            for part in map(read.take, read.steps.runs(width, 2 * CELLS_IN_CACHE)):
                pooled.append(self.calibration.pool(part))
                misfits.append(misfit(part))
        return replace(
            Evidence.join(pooled),
            actions=sequences.actions,
            action_names=sequences.action_names,
            simulated=sequences.simulated or self.simulated,
            virtual_users=sequences.virtual_users,
            trained_on=trained_on,
            novelty=held_out.novelties(Ragged.join(misfits)) if held_out else None,
        )

    def fingerprints(self, sequences: Sequences) -> np.ndarray:
        """As in training, where rare actions may have been lumped together."""
        return fingerprints(
            self.vocabulary.encode(sequences) if OTHER in self.actions else sequences
        )

    def encode(self, sequences: Sequences) -> Sequences:
        """As the sources read them."""
        encoded = self.sources.cues.encode(self.vocabulary.encode(sequences))
        return replace(encoded, intentions=self.intentions)

    def moves_by_cue(self, sequences: Sequences) -> tuple[Ragged, Ragged]:
        """Steps × cues × intentions: each cue's part in the evidence's `moves`, of which the rest
        is the action's. Also the levels that `Cues.phrases` puts into words."""
        encoded = self.encode(sequences)
        tally, steps = Tally.of(self.sources.read(encoded)), sequences.actions
        totals = np.diff(self.calibration.pooling.cue_by_cue(tally, self.sources.kinds), axis=1)
        moves = totals - steps.like(totals).lagged(1, fill=0)
        return steps.like(moves), steps.like(np.asarray(encoded.levels))

    def mismatches(self, sequences: Sequences) -> list[str]:
        """What a log has that the model does not know. One that shares nothing is refused."""
        is_known = self.sources.is_known.numpy()[self.vocabulary.encode(sequences).actions.values]
        unseen = sequences.steps["action"][~is_known].value_counts()
        names = unseen.index[unseen > 0].tolist()
        if not is_known.any():
            raise InputError(
                f"The model knows none of the actions in {sequences.name}: it has "
                f"{listed(names[:3])}, and the model {listed(self.actions[:3])}. Choose the log "
                "and its action_column as for training."
            )
        notes = []
        if names:
            notes.append(
                f"{unseen.sum():,} of {len(is_known):,} actions were never seen in training, and "
                f"favour no intention: {listed(names)}."
            )
        known = set(map(caseless, self.intentions))
        if others := [name for name in sequences.intentions if caseless(name) not in known]:
            notes.append(f"The model has no intention {listed(others)}, so those are not scored.")
        return notes

    def save(self, path: str | PathLike[str]) -> None:
        storage.write(Path(path).expanduser(), *self._stored())

    def _stored(self) -> tuple[storage.Card, storage.Arrays]:
        jobs, held_out = self.sources.networks.jobs, self.calibration.held_out
        cues, without_cues = self.sources.cues, self.calibration.without_cues
        card = {
            "intentions": self.intentions,
            "actions": self.actions,
            "case_sensitive": self.vocabulary.case_sensitive,
            "simulated": self.simulated,
            "prior": self.calibration.prior.tolist(),
            "schema": asdict(self.schema),
            "cues": [cue._asdict() for cue in cues.each],
            "log_losses": self.calibration.log_losses,
            "network": _stored(self.network, Network) | {"jobs": len(jobs), "folds": len(jobs[0])},
            "sources": [_stored(each, Source) for each in self.sources.descriptions],
        }
        arrays: storage.Arrays = {
            "sources": self.sources.state_dict(),
            "calibration": self.calibration.pooling._asdict(),
            "training": {"fingerprints": self.trained_on, "base_rates": self.vocabulary.base_rates},
            "cues": cues.scales._asdict(),
        }
        if self.switching:
            arrays["switching"] = self.switching._asdict()
        for name, record in {"held_out": held_out, "without_cues": without_cues}.items():
            if record:
                arrays[name] = record.arrays
        return card, arrays


def load(
    path: str | PathLike[str],
    network_class: type | None = None,
    source_classes: Sequence[type] = (),
) -> Model:
    """Open a saved model. One trained with your own network or sources needs those classes."""
    if isinstance(source_classes, type):
        raise InputError("source_classes is a list, as in source_classes=[YourSource].")
    with storage.opened(Path(path).expanduser()) as (card, arrays):
        intentions, stored = tuple(card["intentions"]), card["network"]
        network = _description(stored, network_class, "network_class=...", "model")
        by_name = {each.__qualname__.rpartition(".")[2]: each for each in source_classes}
        others = [
            _description(
                each,
                by_name.get(each.get("class", "").rpartition(".")[2]),
                "source_classes=[...]",
                "sources",
            )
            for each in card["sources"]
        ]
        cues = Cues(tuple(Cue(**cue) for cue in card["cues"]), Scales(**arrays["cues"]))
        sizes = len(card["actions"]), len(intentions), cues
        with torch.random.fork_rng(devices=[]):
            jobs = [
                [new_network(network, *sizes) for _ in range(stored["folds"])]
                for _ in range(stored["jobs"])
            ]
        sources = Sources(Networks(*sizes, jobs), others).eval().requires_grad_(False)
        sources.load_state_dict(arrays["sources"])

        training, held_out, without_cues, switching = (
            {name: value.numpy() for name, value in arrays.get(group, {}).items()}
            for group in ("training", "held_out", "without_cues", "switching")
        )
        calibration = Calibration(
            intentions,
            Pooling(**arrays["calibration"]),
            HeldOut.from_arrays(**held_out) if held_out else None,
            np.array(card["prior"]),
            without_cues=HeldOut.from_arrays(**without_cues) if without_cues else None,
            log_losses=card["log_losses"],
        )
        return Model(
            Schema.from_json(card["schema"]),
            Vocabulary(tuple(card["actions"]), card["case_sensitive"], training["base_rates"]),
            network,
            sources,
            calibration,
            training["fingerprints"],
            card["simulated"],
            Switching(**switching) if switching else None,
        )


def _stored(description: Description, base: type) -> dict[str, Any]:
    """A built-in class is stored by its short name, so that it may move."""
    own = class_name(find_class(description["_target_"], base))
    names = [name for name, target in _BUILT_IN.items() if target == own]
    return ({"name": names[0]} if names else {"class": own}) | {"options": options_of(description)}


def _description(stored: Any, given: type | None, argument: str, group: str) -> Description:
    if "class" in stored and given is None:
        raise InputError(
            f"This model needs the class {stored['class']}, and loading imports nothing unasked: "
            f"pass it as load(path, {argument}), or add --config-dir and {group} as in training."
        )
    return stored["options"] | {
        "_target_": given if "class" in stored else _BUILT_IN[stored["name"]]
    }
