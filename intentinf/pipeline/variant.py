"""One result folder to be: its settings, and its inputs read and checked."""

import logging
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from intentinf.atomic import file_digest, read_json
from intentinf.bayes.config import study_config
from intentinf.bayes.evidence import Evidence, column_named
from intentinf.bayes.evidence_file import load_evidence
from intentinf.bayes.probability import resolve_prior
from intentinf.bayes.sampler import Sampler
from intentinf.bayes.sampling import sampler_of, with_column
from intentinf.data.config import EventsConfig
from intentinf.data.copies import fingerprints
from intentinf.data.loading import load_sequences
from intentinf.data.schema import Schema
from intentinf.data.sequences import Sequences
from intentinf.data.sequences_file import sequences_digest
from intentinf.errors import InputError
from intentinf.pipeline.result_folder import EVIDENCE, METRICS, MODEL, read_record
from intentinf.pipeline.settings import (
    LEARNING_TASKS,
    OWN_CODE,
    Settings,
    code_digest,
    fingerprint,
    select_all,
)
from intentinf.pipeline.work import dataset_key

if TYPE_CHECKING:
    from intentinf.recognition.model import Model

logger = logging.getLogger(__name__)


@dataclass
class Variant:
    name: str  # empty where nothing but the intention is swept
    settings: Settings
    intentions: tuple[str, ...]
    identity: dict[str, Any]  # what must match for a folder's work to be reused
    sequences: Sequences | None = None
    digest: str = ""
    model: "Model | None" = None  # task=predict's
    evidence: Evidence | None = None  # task=infer's
    sampler: Sampler | None = None
    sampler_config: Any = None
    aliases: dict[str, str] = field(default_factory=dict)  # see `Schema.aliases`

    @property
    def folder(self) -> Path:
        return Path(self.settings.output_dir).expanduser() / self.name

    @property
    def data_set(self) -> tuple[str, str]:
        """Its name, and a digest of the ids, actions and labels alone."""
        if self.sequences is None:
            return Path(str(self.settings.from_dir)).name, self.identity["the evidence"]
        path, sequences = getattr(self.settings.dataset, "path", None), self.sequences
        pairs = zip(fingerprints(sequences).tolist(), sequences.table["intention"], strict=True)
        name = Path(path).name if path and sequences.name == "events" else sequences.name
        return name, fingerprint(sorted(pairs), self.intentions)


@dataclass
class Inputs:
    """Reads each data set once, however many variants use it."""

    data_sets: dict[str, tuple[Sequences, str]] = field(default_factory=dict)

    def prepare(self, name: str, settings: Settings, selectors: list[Any]) -> Variant:
        identity = {
            key: value
            for key, value in asdict(settings).items()
            if key in ("task", "seed", "baselines", "inference", "sampler", "report")
        }
        if stan_file := identity["sampler"].pop("stan_file", None):
            identity["sampler"]["stan_file"] = file_digest(Path(stan_file).expanduser())[:12]
        variant = Variant(name, settings, (), identity)
        if settings.task == "infer":
            table = _take_evidence(variant)
        elif settings.task == "predict":
            table = self._take_model(variant)
        else:
            table = self._take_sequences(variant, selectors)

        if len(variant.intentions) > 1:
            identity["intentions"] = variant.intentions
            resolve_prior(settings.inference.prior, variant.intentions)
            variant.sampler_config = with_column(settings.live_sampler, table, variant.aliases)
            _check_study(variant)
            variant.sampler = sampler_of(variant.sampler_config)
            if target := identity["sampler"].get("_target_"):
                identity["sampler"]["the code"] = code_digest(target)
        for column in settings.report.group_by:
            column_named(column, table, variant.aliases, "report.group_by")
        return variant

    def _take_sequences(self, variant: Variant, selectors: list[Any]) -> pd.DataFrame:
        settings = variant.settings
        dataset = settings.dataset
        if settings.task == "cross_validate" and isinstance(dataset, EventsConfig):
            dataset = replace(dataset, test_fraction=0)  # Its folds are its test sets.
        sequences = self._read(variant, dataset)
        if settings.task == "cross_validate":
            from intentinf.evaluation.cross_validation import user_folds

            user_folds(sequences, settings.user_folds, settings.seed)
        variant.intentions = select_all(selectors, sequences.intentions)
        if settings.recipe.shared and variant.intentions != sequences.intentions:
            raise InputError("model=shared is one network for all intentions; use intention=all.")
        trainer, has_own = settings.trainer, any(map(settings.own_classes, OWN_CODE))
        if has_own or trainer.arguments or trainer.callbacks or settings.calibration.without:
            from intentinf.training.fitting import check_recipe  # which takes seconds to import

            check_recipe(settings.live_recipe)
        variant.identity |= settings.learning
        return sequences.table

    def _take_model(self, variant: Variant) -> pd.DataFrame:
        settings = variant.settings
        variant.model = model = load_model(settings)
        variant.intentions = tuple(model.intentions)
        files = sorted(Path(str(settings.model_dir)).expanduser().iterdir())
        variant.identity["the model"] = [file_digest(path) for path in files if path.is_file()]
        variant.identity["tracker"] = {"switch_rate": settings.tracker.switch_rate}
        dataset = settings.dataset
        if hasattr(dataset, "case_sensitive"):
            dataset = replace(dataset, case_sensitive=model.vocabulary.case_sensitive)
        sequences = self._read(variant, dataset, model.schema)
        model.mismatches(sequences)  # which refuses a log that shares nothing with it
        return sequences.table

    def _read(self, variant: Variant, dataset: Any, saved: Schema | None = None) -> Sequences:
        """For training, unless there is the schema of a model to read it by."""
        key = dataset_key(variant.settings)
        if saved is not None:
            key = fingerprint(asdict(dataset), asdict(saved))
        if key not in self.data_sets:
            sequences = load_sequences(dataset, for_training=saved is None, saved=saved)
            self.data_sets[key] = sequences, sequences_digest(sequences)
            logger.info(
                "%s%s: %s sequences, %s actions.",
                *(sequences.name, " (simulated)" * sequences.simulated),
                *(f"{len(sequences):,}", f"{len(sequences.actions.values):,}"),
            )
            for note in filter(None, [str(sequences.schema), *sequences.notes]):
                logger.info("%s", note)
        sequences, variant.digest = self.data_sets[key]
        variant.sequences, variant.identity["the data"] = sequences, variant.digest
        variant.aliases = sequences.schema.aliases
        return sequences


def _check_study(variant: Variant) -> None:
    """A study that is too large to pool is refused before its training, too."""
    sequences, task = variant.sequences, variant.settings.task
    if study_config(variant.sampler_config) and sequences is not None and task in LEARNING_TASKS:
        from intentinf.bayes.stan.study import check_size

        is_scored = sequences.is_training == (task == "cross_validate")
        is_scored &= sequences.table["intention"].isin(variant.intentions).to_numpy()
        check_size(sequences.lengths[is_scored], len(variant.intentions))


def load_model(settings: Settings) -> "Model":
    """A class of the user's own is imported only because the config names it, never the folder."""
    from intentinf.networks.building import find_class
    from intentinf.recognition.model import load

    networks, sources = (
        [find_class(each, object) for each in settings.own_classes(group)] for group in OWN_CODE
    )
    return load(Path(str(settings.model_dir)).expanduser(), next(iter(networks), None), sources)


def _take_evidence(variant: Variant) -> pd.DataFrame:
    path = Path(str(variant.settings.from_dir)).expanduser()
    model = None
    if path.is_dir():
        read_record(path)
        model, variant.aliases = path / MODEL, read_json(path / METRICS).get("columns", {})
        if not (path / EVIDENCE).exists():
            inside = sorted(file.parent for file in path.glob(f"*/{EVIDENCE}"))
            fix = f"one of its variants, such as {inside[0]}" if inside else "a result folder"
            raise InputError(f"{path} holds no {EVIDENCE}; set from_dir to {fix}.")
        path /= EVIDENCE
    elif not path.exists():
        raise InputError(f"There is no {path}; set from_dir to a result folder or an .npz file.")
    evidence = load_evidence(path)
    if evidence.prior is None and model is not None and model.is_dir():
        from intentinf.recognition.storage import opened

        with opened(model) as (card, _):  # Format 1 left the prior to the model.
            evidence = replace(evidence, prior=np.array(card["prior"]))
    variant.evidence = evidence
    variant.intentions = evidence.intentions
    variant.identity["the evidence"] = file_digest(path)
    return evidence.table
