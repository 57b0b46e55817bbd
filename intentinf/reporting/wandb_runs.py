"""What goes to Weights & Biases: a run per training job, and one per Bayesian stage.

No action, path or column of the user's own is among it, and no id unless asked for. Nothing here
raises: trouble with W&B is a warning.
"""

import io
import logging
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from intentinf.bayes.evidence import EVIDENCE_COLUMNS
from intentinf.reporting.privacy import shareable, without_ids
from intentinf.reporting.results import Results
from intentinf.reporting.spreadsheet import POSTERIOR_NUMBERS
from intentinf.reporting.wandb_session import Destination, Session, session

if TYPE_CHECKING:  # a training job need not wait for matplotlib
    from intentinf.reporting.exhibits import Exhibits

logger = logging.getLogger(__name__)

# W&B shows 200,000 rows of a table, but cuts its copy among the run's files at this many.
ROWS_PER_TABLE = 10_000
MOST_PARTS = 5
_CURVE_SCORES = ("accuracy", "log_loss", "calibration_error", "share_accuracy", "top_share_mean")


class TrainingRun:
    def __init__(self, current: Session) -> None:
        from pytorch_lightning.loggers import WandbLogger

        class GuardedLogger(WandbLogger):
            def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
                current.send(lambda _: WandbLogger.log_metrics(self, metrics, step))

        self._session = current
        self.loggers = [] if current.run is None else [GuardedLogger(experiment=current.run)]

    def summarise(self, summary: Mapping[str, Any]) -> None:
        self._session.send(lambda run: run.summary.update(_flat(summary)))


@contextmanager
def training_run(
    destination: Destination, variant: str, intention: str | None, config: dict[str, Any]
) -> Iterator[TrainingRun]:
    """`intention` is None for the network that all intentions share."""
    network = intention or "shared"
    config = {
        **shareable(config, ids=destination.settings.ids),
        "variant": variant,
        "network": network,
    }
    with session(destination, f"{variant}/{network}", "train", _tags(config), config) as current:
        current.send(partial(_plot_against, "epoch", "*"))
        yield TrainingRun(current)


def log_stage(
    destination: Destination, results: Results, exhibits: "Exhibits", model_dir: Path | None = None
) -> None:
    config = {**shareable(results.config, ids=destination.settings.ids), "variant": results.name}
    tags = [*_tags(config), *["simulated"] * results.evidence.simulated]
    with session(destination, results.name, "bayes", tags, config) as current:
        current.send(lambda run: _log_curves(run, results.metrics))
        current.send(lambda run: _log_media(run, results, exhibits, destination.settings.ids))
        current.send(lambda run: run.summary.update(summary_keys(results)))
        if destination.settings.log_model and model_dir is not None:
            current.send(lambda run: run.log_artifact(model_dir, f"model-{run.id}", type="model"))


def print_sync_hint(output_dir: Path) -> None:
    folder = Path(output_dir) / "wandb"
    if any(folder.glob("offline-run-*")):
        runs = f"{shlex.quote(str(folder))}/offline-run-*"
        print(f"W&B logged offline. To upload the runs: wandb sync {runs}")


def summary_keys(results: Results) -> dict[str, Any]:
    """Flat numbers under the same names in every run, so that the runs table sorts by them."""
    metrics = results.metrics
    named = {
        **metrics.get("overall", {}),
        "validation_score": metrics.get("validation_score"),
        "next_action_accuracy": metrics.get("next_action_accuracy"),
        "n_sequences": metrics["n_sequences"],
        "convergence": results.posteriors.convergence(),
        "pooled": metrics.get("pooled"),
        "seconds": metrics.get("timings"),
        "split": {name: part["overall"] for name, part in metrics.get("by_split", {}).items()},
        "accuracy_at": {
            f"{100 * row['fraction']:03g}": row["accuracy"]
            for row in metrics.get("by_fraction", [])
        },
    }
    for name, baseline in metrics.get("baselines", {}).items():
        named[name] = {score: baseline["overall"][score] for score in ("accuracy", "log_loss")}
        named[f"ours_minus_{name}"] = baseline["ours_minus_baseline"]
    return _flat(named)


def _flat(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat.update(_flat(value, f"{prefix}{key}/"))
        elif isinstance(value, int | float | str):
            flat[f"{prefix}{key}"] = value
    return flat


def _tags(config: Mapping[str, Any]) -> list[str]:
    groups = [config.get(group) for group in ("dataset", "model", "sampler")]
    return [str(group["name"]) for group in groups if isinstance(group, dict) and "name" in group]


def _plot_against(x: str, pattern: str, run: Any) -> None:
    run.define_metric(x, hidden=True)
    run.define_metric(pattern, step_metric=x)


def _log_curves(run: Any, metrics: Mapping[str, Any]) -> None:
    """Log scores as history, which the default workspace overlays across runs."""
    _plot_against("fraction", "by_fraction/*", run)
    for index, row in enumerate(metrics.get("by_fraction", [])):
        scores = {name: row[name] for name in _CURVE_SCORES if name in row}
        for name, baseline in metrics["baselines"].items():
            scores[f"{name}_accuracy"] = baseline["by_fraction"][index]["accuracy"]
        run.log({"fraction": row["fraction"], **_flat(scores, "by_fraction/")})


def _log_media(run: Any, results: Results, exhibits: "Exhibits", ids: bool) -> None:
    import wandb

    from intentinf.reporting.exhibits import with_ids_of

    if not ids:
        results = without_ids(results)
        exhibits = with_ids_of(results, exhibits)
    posteriors = results.posteriors
    media: dict[str, Any] = {
        f"figures/{chart.name}": _image(chart.png, chart.title)
        for chart in exhibits.charts
        if chart.png is not None and not chart.is_private
    }
    for name in ("rhat", "ess_bulk", "ess_tail"):
        values = getattr(posteriors, name)
        if (finite := values[np.isfinite(values)]).size:
            media[f"convergence/{name}"] = wandb.Histogram(finite.tolist())

    frames = {table.name: table.frame for table in exhibits.tables if not table.is_private}
    columns = [*EVIDENCE_COLUMNS, "intention", *POSTERIOR_NUMBERS, "sampler"]
    frames["posteriors"] = posteriors.to_frame().filter(columns)
    if posteriors.pooled:
        frames["pooled_variables"] = posteriors.pooled.by_variable()
        frames["pooled_parameters"] = posteriors.pooled.parameters
    for name, frame in frames.items():
        for key, part in _parts(name, frame).items():
            media[f"tables/{key}"] = _table(part)
        if (left_out := len(frame) - MOST_PARTS * ROWS_PER_TABLE) > 0:
            run.summary[f"rows_left_out/{name}"] = left_out
            logger.info(
                "W&B gets the first %s of the %s rows of %s; the local file has them all.",
                *(f"{len(frame) - left_out:,}", f"{len(frame):,}", name),
            )
    run.log(media)


def _image(png: bytes, caption: str) -> Any:
    import wandb
    from PIL import Image

    return wandb.Image(Image.open(io.BytesIO(png)), caption=caption)


def _table(frame: pd.DataFrame) -> Any:
    import wandb

    # W&B works out the type of every cell that it is handed, which takes most of its time.
    # A frame's columns have one type each, so the first row is enough.
    rows = frame.astype(object).to_numpy().tolist()
    table = wandb.Table(columns=list(frame.columns), data=rows[:1])
    table.data.extend(rows[1:])
    return table


def _parts(name: str, frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    starts = range(0, len(frame), ROWS_PER_TABLE)[:MOST_PARTS]
    return {
        f"{name}_part_{number}" if start else name: frame.iloc[start : start + ROWS_PER_TABLE]
        for number, start in enumerate(starts, 1)
    }
