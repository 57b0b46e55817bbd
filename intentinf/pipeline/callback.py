"""The Hydra callback that prepares a launch and, when its jobs end, runs the Bayesian stage."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from intentinf.pipeline import console
from intentinf.pipeline.settings import FOLDER_TASKS
from intentinf.pipeline.sweep import Sweep

if TYPE_CHECKING:
    from intentinf.pipeline.launch import Launch

logger = logging.getLogger(__name__)


class BayesianStage(Callback):
    """Hydra makes a callback's exception a warning and exits with 0, so these hooks exit."""

    # On the class, because launchers send a copy of the instance to every job.
    launch: ClassVar["Launch | None"] = None

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        with console.exit_on_error():
            sweep = Sweep(config)
            if sweep.task in FOLDER_TASKS:
                # Only now, so that a config error waits for no numerical library.
                from intentinf.pipeline.launch import Launch

                BayesianStage.launch = Launch(sweep)

    def on_run_end(self, config: DictConfig, **kwargs: Any) -> None:
        _finish()

    on_multirun_start = on_run_start
    on_multirun_end = on_run_end


@contextmanager
def supervised() -> Iterator[None]:
    """Cover the endings on which Hydra calls no callback: a job that dies, and Ctrl-C."""
    try:
        try:
            yield
        except Exception as error:
            if BayesianStage.launch is None:
                raise
            logger.error("The launcher stopped: %s", console.cause(error))
            _finish()
    except KeyboardInterrupt:
        _say_how_to_complete("Interrupted")
        raise
    finally:
        if BayesianStage.launch:
            BayesianStage.launch.background.close()


def _finish() -> None:
    with console.exit_on_error():
        if BayesianStage.launch and not BayesianStage.launch.finish():
            _say_how_to_complete("Not everything finished")
            sys.exit(1)


def _say_how_to_complete(what_happened: str) -> None:
    if BayesianStage.launch:
        command = console.command_with(BayesianStage.launch.sweep.output_dir)
        logger.info(
            "%s. Finished work is kept; to complete the rest:\n  %s", what_happened, command
        )
