"""Finding CmdStan, or fetching conda-forge's build with its compiler. Run it to set up."""

import asyncio
import logging
import os
import re
import shutil
import sys
from multiprocessing.pool import ThreadPool
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from intentinf.errors import IntentinfError
from intentinf.locations import cache_dir

logger = logging.getLogger(__name__)

OLDEST = (2, 37)
PACKAGE = "cmdstan>=2.37,<3"


def version_of(cmdstan: Path) -> tuple[int, ...]:
    """The empty tuple if the folder holds no built CmdStan."""
    makefile = cmdstan / "makefile"
    if not (makefile.is_file() and (cmdstan / "bin" / "stanc").exists()):
        return ()
    found = re.search(r"^CMDSTAN_VERSION := (\d+)\.(\d+)\.(\d+)", makefile.read_text("utf-8"), re.M)
    return tuple(map(int, found.groups())) if found else ()


def find_cmdstan() -> Path | None:
    """$CMDSTAN, else the newest in ~/.cmdstan, else the one fetched earlier, else None."""
    if chosen := os.environ.get("CMDSTAN"):
        cmdstan = Path(chosen).expanduser().resolve()
        if version_of(cmdstan) < OLDEST:
            raise IntentinfError(
                f"CMDSTAN={chosen} is not a built CmdStan {OLDEST[0]}.{OLDEST[1]} or later; "
                "point it at one, or unset it to have one fetched."
            )
        return cmdstan
    candidates = sorted(Path.home().glob(".cmdstan/cmdstan-*"), key=version_of, reverse=True)
    if _fetched_mark().exists():
        candidates.append(_prefix() / "bin" / "cmdstan")
    return next((cmdstan for cmdstan in candidates if version_of(cmdstan) >= OLDEST), None)


def ensure_cmdstan() -> Path:
    """CmdStan's folder, after fetching it if there is none."""
    if cmdstan := find_cmdstan():
        return cmdstan
    with FileLock(_prefix().with_suffix(".lock")):
        if find_cmdstan() is None:  # Another process may have fetched it while we waited.
            _fetch()
    return _prefix() / "bin" / "cmdstan"


def _prefix() -> Path:
    return cache_dir().resolve() / "cmdstan"


def _fetched_mark() -> Path:
    # Packages are patched with the path they are installed at, so the folder cannot be built
    # aside and renamed. This file says that the install reached its end.
    return _prefix() / ".complete"


def _fetch() -> None:
    import rattler

    async def install(downloads: Path) -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [PACKAGE],
            gateway=rattler.Gateway(downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, _prefix(), downloads / "packages", show_progress=True)

    logger.info(
        "Fetching CmdStan and a compiler from conda-forge into %s (200 MB, once)", _prefix()
    )
    shutil.rmtree(_prefix(), ignore_errors=True)
    try:
        # A thread of its own, since a notebook's thread already runs an event loop.
        with TemporaryDirectory(dir=_prefix().parent) as downloads, ThreadPool(1) as thread:
            thread.apply(asyncio.run, [install(Path(downloads))])
    except Exception as error:  # rattler's errors share no base class.
        raise IntentinfError(
            f"Could not fetch CmdStan from conda-forge ({' '.join(str(error).split())}); "
            "try again online, set CMDSTAN to your own, or use sampler=filter."
        ) from error
    _escape_prefix_in_gcc_specs()
    _fetched_mark().touch()


def _escape_prefix_in_gcc_specs() -> None:
    """GCC's specs name the prefix bare, so a space in it would split a linker argument."""
    prefix = os.fsencode(_prefix())
    for specs in _prefix().glob("lib/gcc/*/*/specs"):
        specs.write_bytes(specs.read_bytes().replace(prefix, re.sub(rb"([ %|])", rb"\\\1", prefix)))


def _set_up() -> None:
    from intentinf.bayes.compilation import compiled, stan_source

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        compiled(stan_source(None))
    except IntentinfError as error:
        sys.exit(str(error))
    logger.info("CmdStan is ready: %s", find_cmdstan())


if __name__ == "__main__":
    _set_up()
