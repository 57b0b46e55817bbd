"""What Hydra runs for each job. Every task imports only the libraries that it needs."""

import sys
from pathlib import Path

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
    tasks = {"describe": _describe, "track": _track, "export": _export, "doctor": _doctor}
    if task := tasks.get(settings.task):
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
    saved = Path(settings.sessions_file).expanduser() if settings.sessions_file else None
    serve(model.sessions(**options), sys.stdin.buffer, sys.stdout, settings.max_sessions, saved)


def _export(settings: Settings) -> None:
    from intentinf.pipeline.variant import load_model

    path = Path(settings.output_dir).expanduser() / "model.onnx"
    load_model(settings).export(path, settings.inference.prior)
    print(path)


def _doctor(settings: Settings) -> None:
    from intentinf.pipeline.doctor import examine

    examine(settings)
