"""The `intentinf` command."""

import atexit
import gc
import os
import signal
import sys
from pathlib import Path

import hydra

from intentinf.environment import shipped
from intentinf.pipeline import callback, console, settings
from intentinf.pipeline.overrides import for_hydra
from intentinf.pipeline.tasks import run_job


def main() -> None:
    # Collecting among the libraries' million objects, as they load and at exit, costs 1.5 s.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    console.show_messages()
    settings.register()
    sys.argv[1:] = for_hydra(sys.argv[1:])
    # A user's network class is looked for in the current folder, after everything installed.
    sys.path.append(str(Path.cwd()))
    # Hydra then lets errors through, to be put in one line here.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    # A scheduler's polite kill cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    application = hydra.main(str(shipped("conf")), "config", version_base="1.3")(run_job)
    try:
        with console.exit_on_error(), callback.supervised():
            application()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
