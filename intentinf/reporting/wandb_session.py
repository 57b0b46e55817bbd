"""One quiet W&B run that sends only what it is given, and whose troubles stay its own."""

import logging
import netrc
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from intentinf.environment import changed
from intentinf.reporting.config import WandbConfig

logger = logging.getLogger(__name__)

START_SECONDS = 10
UPLOAD_SECONDS = 60
_LONGEST_TAG = 64
_LONGEST_NAME = 128

# Left alone, W&B also sends the console's text, the code and its git diff, the command line, the
# installed packages and the machine's details, and asks the cloud's metadata service for more.
_ONLY_WHAT_IS_LOGGED: dict[str, Any] = {
    "console": "off",
    "save_code": False,
    "disable_code": True,
    "disable_git": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "sagemaker_disable": True,
}

# Servers that failed in this process, so that a sweep waits for each only once.
_failed_servers: set[str] = set()


@dataclass(frozen=True)
class Destination:
    """What the runs of one command have in common."""

    settings: WandbConfig
    output_dir: Path
    group: str


class Session:
    """A run that ignores every call once one has failed, or if it never started."""

    def __init__(self) -> None:
        self.run: Any = None
        self._warned = False

    def send(self, call: Callable[[Any], object]) -> None:
        if self.run is not None:
            with self.guard():
                call(self.run)

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:  # W&B exits when its service has died
            if not self._warned:
                logger.warning(
                    "W&B failed (%s). The local results are not affected.", _reason(error)
                )
            self.run, self._warned = None, True


@contextmanager
def session(
    destination: Destination, name: str, job_type: str, tags: list[str], config: dict[str, Any]
) -> Iterator[Session]:
    """Start a run, and end it along with W&B's service process, whatever happens in between."""
    current = Session()
    if destination.settings.mode == "disabled":
        yield current
        return
    settings = destination.settings
    tags = [*tags, *settings.tags, *os.environ.get("WANDB_TAGS", "").split(",")]
    identity = {
        "project": settings.project or os.environ.get("WANDB_PROJECT") or "intentinf",
        "entity": settings.entity,
        "group": (os.environ.get("WANDB_RUN_GROUP") or destination.group)[-_LONGEST_NAME:],
        "name": name[-_LONGEST_NAME:],
        "job_type": job_type,
        "tags": sorted({tag[:_LONGEST_TAG] for tag in tags if tag}),
        "config": config,
    }
    exit_code = 1
    with _environment(destination.output_dir):
        try:
            with current.guard():
                current.run = _start(settings, identity)
            yield current
            exit_code = 0
        finally:
            if exit_code == 0:
                current.send(_finish)
            with current.guard():
                _stop_service(exit_code)


def planned_mode(settings: WandbConfig) -> str:
    """online, offline or disabled, from the config and W&B's own settings, without a network."""
    if settings.mode in ("offline", "disabled"):
        return settings.mode
    own = _own_settings()
    if settings.mode == "auto" and own.mode in ("offline", "dryrun", "disabled"):
        return "disabled" if own.mode == "disabled" else "offline"
    has_key = own.api_key or own.identity_token_file or _has_logged_in(own.base_url)
    return "online" if has_key else "offline"


def _has_logged_in(server: str) -> bool:
    """`wandb login` keeps its key in .netrc. A `default` entry there is for other programs."""
    path = Path(os.environ.get("NETRC") or "~/.netrc").expanduser()
    try:
        return urlsplit(server).netloc in netrc.netrc(path).hosts
    except (OSError, netrc.NetrcParseError):
        return False


def _own_settings() -> Any:
    """What the user told W&B through `wandb login`, `wandb offline` and the environment."""
    import wandb

    folder = Path(os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb").expanduser()
    own = wandb.Settings(settings_system=str(folder / "settings"))
    own.update_from_system_settings()
    own.update_from_env_vars(dict(os.environ))
    return own


def _start(settings: WandbConfig, identity: dict[str, Any]) -> Any:
    import wandb

    def init(**options: Any) -> Any:
        wandb.setup(wandb.Settings(**_ONLY_WHAT_IS_LOGGED, **options))
        return wandb.init(**identity)

    mode, server = planned_mode(settings), _own_settings().base_url
    if mode == "disabled":
        return None
    if server not in _failed_servers:
        try:
            if mode == "online":
                return init(
                    mode="online",
                    init_timeout=START_SECONDS,
                    finish_timeout=UPLOAD_SECONDS,
                    finish_timeout_raises=True,
                    x_disable_viewer=True,
                )
            if settings.mode == "online":
                raise PermissionError("there is no key; run `wandb login`")
        except Exception as error:
            _failed_servers.add(server)
            logger.warning("Cannot use W&B at %s (%s). Logging offline.", server, _reason(error))
            _stop_service(1)
    return init(mode="offline")


def _finish(run: Any) -> None:
    if run.offline:
        run.finish()
        return
    url, folder, server = run.url, Path(run.dir).parent, run.settings.base_url
    try:
        run.finish()
    except TimeoutError:
        _failed_servers.add(server)
        logger.warning(
            "W&B's upload timed out. Complete it: wandb sync %s", shlex.quote(str(folder))
        )
    else:
        if run.job_type != "train":
            logger.info("W&B: %s", url)


def _stop_service(exit_code: int) -> None:
    import wandb

    # A failure that was already reported makes W&B exit here.
    with suppress(SystemExit):
        wandb.teardown(exit_code)


@contextmanager
def _environment(output_dir: Path) -> Iterator[None]:
    """Set what W&B reads from the environment alone, or before it looks at its settings."""
    folder = Path(output_dir).resolve()
    changes = {
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_SILENT": "true",
        "WANDB_HOST": "undisclosed",
        "WANDB_DOCKER": "undisclosed",  # or W&B asks Kubernetes for the image's name
        "WANDB_DIR": str(folder),
        "WANDB_DATA_DIR": str(folder / "wandb" / "data"),
        "WANDB_CACHE_DIR": str(folder / "wandb" / "cache"),
    }
    # Each start of W&B wraps these once more, which a long sweep would pile up.
    hooks = sys.exit, sys.excepthook
    try:
        with changed(changes):
            yield
    finally:
        sys.exit, sys.excepthook = hooks


def _reason(error: BaseException) -> str:
    return str(getattr(error, "reason", error)).partition("\n")[0] or type(error).__name__
