"""What the terminal shows: plain lines on standard error, and a failure as one line."""

import logging
import shlex
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException
from yaml import YAMLError

from intentinf.errors import IntentinfError
from intentinf.pipeline.settings import unknown_key

logger = logging.getLogger("intentinf")

EXTRAS = {
    "hydra/launcher/joblib": "joblib",
    "hydra/launcher/submitit_local": "submitit",
    "hydra/launcher/submitit_slurm": "submitit",
    "hydra/sweeper/optuna": "optuna",
}


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.title()}: " if record.levelno >= logging.WARNING else ""
        # Looked up each time, because a progress bar replaces the stream while it shows.
        print(label + record.getMessage(), file=sys.stderr, flush=True)


def show_messages() -> None:
    if not any(isinstance(handler, _Lines) for handler in logger.handlers):
        logger.addHandler(_Lines())
        logger.setLevel(logging.INFO)
        logger.propagate = False


def command_with(output_dir: str) -> str:
    """The running command, made to name its folder."""
    arguments = [argument for argument in sys.orig_argv if not argument.startswith("output_dir=")]
    return shlex.join([*arguments, f"output_dir={output_dir}"])


def cause(error: BaseException) -> str:
    """One line."""
    if isinstance(error, IntentinfError):
        return str(error)
    if isinstance(error, HydraException | OmegaConfBaseException | YAMLError):
        return _config_cause(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return " ".join(f"{type(error).__name__}: {error}".split())


def report(error: BaseException, subject: str = "") -> None:
    """Log the cause. What a user cannot have caused keeps its traceback."""
    expected = IntentinfError | OSError | HydraException | OmegaConfBaseException | YAMLError
    if not isinstance(error, expected):
        traceback.print_exception(error)
    logger.error("%s%s", subject and f"{subject}: ", cause(error))


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        report(error)
        sys.exit(1)


def _config_cause(error: BaseException) -> str:
    inner = error if isinstance(error, OmegaConfBaseException) else error.__cause__
    if isinstance(inner, ConfigAttributeError | ConfigKeyError):
        return unknown_key(str(inner.full_key), inner.object_type)
    if isinstance(inner, OmegaConfBaseException):
        if "is not a ListConfig" in str(inner):
            return f"{inner.full_key} takes a list; write {inner.full_key}=[a,b]."
        return f"{inner.full_key}: {str(inner).splitlines()[0].rstrip('.')}."
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        if extra := EXTRAS.get(error.missing_cfg_file):
            return f'{name} needs an extra; in the checkout, run pip install ".[{extra}]".'
        choices = ", ".join(error.options or [])
        return f"There is no {group} {name!r}; choose from {choices}, or add --config-dir."
    if isinstance(error, OverrideParseException):
        return f"Cannot read {error.override}; write KEY=VALUE, with text as KEY=\"'a (b)'\"."
    if str(error).startswith("Ambiguous value"):
        return f"{str(error).splitlines()[0]}; add -m to sweep, or write a list as KEY=[a,b]."
    return " ".join(str(error).split())
