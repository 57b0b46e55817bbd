"""What Hydra runs for each job. Every task imports only the libraries that it needs."""

import sys

from omegaconf import DictConfig

from intentinf.pipeline import console
from intentinf.pipeline.settings import LEARNING_TASKS, Settings, parse


def run_job(config: DictConfig) -> float | None:
    """In a search, a job returns its validation score. Infer and predict are all callback."""
    console.show_messages()
    settings = parse(config)
    if settings.task in LEARNING_TASKS:
        from intentinf.pipeline.jobs import learn

        return learn(settings)
    if task := {"describe": _describe, "track": _track, "doctor": _doctor}.get(settings.task):
        task(settings)
    return None


def _describe(settings: Settings) -> None:
    from intentinf.reporting.description import describe_dataset

    print(describe_dataset(settings.dataset))


def _track(settings: Settings) -> None:
    from intentinf.pipeline.variant import load_model
    from intentinf.recognition.serving import serve

    model, inference = load_model(settings), settings.inference
    options = {**vars(settings.tracker), "prior": inference.prior, "alpha": inference.alpha}
    serve(lambda: model.track(**options), sys.stdin.buffer, sys.stdout, settings.max_sessions)


def _doctor(settings: Settings) -> None:
    from intentinf.pipeline.doctor import examine

    examine(settings)
