"""One result folder to be: its settings, and its inputs read and checked."""

import logging
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from intentinf.bayes.evidence import Evidence
from intentinf.bayes.evidence_file import load_evidence
from intentinf.bayes.prior import resolve_prior
from intentinf.data.config import EventsConfig
from intentinf.data.corpus import Corpus
from intentinf.data.loading import load_corpus
from intentinf.data.schema import Schema
from intentinf.data.storage import corpus_digest
from intentinf.errors import InputError
from intentinf.pipeline.files import file_digest, fingerprint
from intentinf.pipeline.intentions import select_all
from intentinf.pipeline.result_folder import EVIDENCE, MODEL, read_record
from intentinf.pipeline.schema import Settings
from intentinf.pipeline.workspace import dataset_key

if TYPE_CHECKING:
    from intentinf.recognition.model import Model

logger = logging.getLogger(__name__)


@dataclass
class Variant:
    name: str  # empty where nothing but the intention is swept
    settings: Settings
    intentions: tuple[str, ...]
    identity: dict[str, Any]  # what must match for a folder's work to be reused
    corpus: Corpus | None = None
    digest: str = ""
    model: "Model | None" = None  # task=predict's
    evidence: Evidence | None = None  # task=infer's
    notes: list[str] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return Path(self.settings.output_dir).expanduser() / self.name


@dataclass
class Inputs:
    """Reads each data set once, however many variants use it."""

    corpora: dict[str, tuple[Corpus, str]] = field(default_factory=dict)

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
            sequences = _take_evidence(variant)
        elif settings.task == "predict":
            sequences = self._take_model(variant)
        else:
            sequences = self._take_corpus(variant, selectors)

        if len(variant.intentions) > 1:
            identity["intentions"] = variant.intentions
            resolve_prior(settings.inference.prior, variant.intentions)
        if settings.report.group_by:
            from intentinf.evaluation.metrics import check_group_by

            check_group_by(settings.report.group_by, sequences)
        return variant

    def _take_corpus(self, variant: Variant, selectors: list[Any]) -> pd.DataFrame:
        settings = variant.settings
        dataset = settings.dataset
        if settings.task == "cross_validate" and isinstance(dataset, EventsConfig):
            dataset = replace(dataset, test_fraction=0)  # Its folds are its test sets.
        corpus = self._read(variant, dataset)
        if settings.task == "cross_validate":
            from intentinf.evaluation.cross_validation import user_folds

            user_folds(corpus, settings.user_folds, settings.seed)
        variant.intentions = select_all(selectors, corpus.intentions)
        if settings.recipe.shared and variant.intentions != corpus.intentions:
            raise InputError("model=shared is one network for all intentions; use intention=all.")
        if settings.has_own_network:
            settings.recipe.check_network()
        variant.identity |= settings.learning
        return corpus.sequences

    def _take_model(self, variant: Variant) -> pd.DataFrame:
        from intentinf.pipeline.saved_model import load_model
        from intentinf.recognition.mismatch import mismatches

        settings = variant.settings
        variant.model = model = load_model(settings)
        variant.intentions = tuple(model.intentions)
        files = sorted(Path(str(settings.model_dir)).expanduser().iterdir())
        variant.identity["the model"] = [file_digest(path) for path in files if path.is_file()]
        dataset = settings.dataset
        if hasattr(dataset, "case_sensitive"):
            dataset = replace(dataset, case_sensitive=model.case_sensitive)
        corpus = self._read(variant, dataset, model.schema)
        variant.notes = mismatches(model.parts, corpus)
        return corpus.sequences

    def _read(self, variant: Variant, dataset: Any, saved: Schema | None = None) -> Corpus:
        """For training, unless there is the schema of a model to read it by."""
        key = dataset_key(variant.settings)
        if saved is not None:
            key = fingerprint(asdict(dataset), asdict(saved))
        if key not in self.corpora:
            corpus = load_corpus(dataset, for_training=saved is None, saved=saved)
            self.corpora[key] = corpus, corpus_digest(corpus)
            logger.info(
                "%s%s: %s sequences, %s actions.",
                *(corpus.name, " (simulated)" * corpus.simulated),
                *(f"{len(corpus):,}", f"{len(corpus.actions.values):,}"),
            )
            for note in filter(None, [str(corpus.schema), *corpus.notes]):
                logger.info("%s", note)
        corpus, variant.digest = self.corpora[key]
        variant.corpus, variant.identity["the data"] = corpus, variant.digest
        return corpus


def _take_evidence(variant: Variant) -> pd.DataFrame:
    path = Path(str(variant.settings.from_dir)).expanduser()
    model = None
    if path.is_dir():
        read_record(path)
        model = path / MODEL
        if not (path / EVIDENCE).exists():
            inside = sorted(file.parent for file in path.glob(f"*/{EVIDENCE}"))
            fix = f"one of its variants, such as {inside[0]}" if inside else "a result folder"
            raise InputError(f"{path} holds no {EVIDENCE}; set from_dir to {fix}.")
        path /= EVIDENCE
    elif not path.exists():
        raise InputError(f"There is no {path}; set from_dir to a result folder or an .npz file.")
    evidence = load_evidence(path)
    if evidence.prior is None and model is not None and model.is_dir():
        from intentinf.recognition.storage import read_prior

        evidence = replace(evidence, prior=read_prior(model))  # Format 1 left it to the model.
    variant.evidence = evidence
    variant.intentions = evidence.intentions
    variant.identity["the evidence"] = file_digest(path)
    return evidence.sequences
