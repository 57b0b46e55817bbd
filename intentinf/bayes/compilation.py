"""Stan programs, compiled once into a cache keyed by their content and the toolchain."""

import hashlib
import logging
import os
import platform
import re
import shutil
import subprocess
from importlib import import_module
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

from filelock import FileLock

from intentinf.atomic import atomic
from intentinf.bayes.cmdstan import ensure_cmdstan, version_of
from intentinf.bayes.processes import workspace
from intentinf.errors import InputError, IntentinfError
from intentinf.locations import cache_dir, shipped

logger = logging.getLogger(__name__)

STANC_OPTIONS = {"O1": True}


def import_cmdstanpy() -> ModuleType:
    """It logs every chain, and warns of what the stage checks and reports itself."""
    logging.getLogger("cmdstanpy").setLevel(logging.CRITICAL)
    return import_module("cmdstanpy")


def stan_source(stan_file: str | None) -> bytes:
    """The user's program, or the shipped one."""
    path = Path(stan_file).expanduser() if stan_file else shipped("stan_models") / "share.stan"
    return path.read_bytes()


def compiler(cmdstan: Path) -> str | None:
    """The C++ compiler that a build would use, or None if it is missing."""
    usual = "clang++" if platform.system() == "Darwin" else "g++"
    return shutil.which(_conda_compiler(cmdstan) or os.environ.get("CXX", usual))


def compiled(source: bytes) -> Path:
    """The program's executable. One that is missing or damaged is built now."""
    cmdstan = ensure_cmdstan()
    local_flags = b"".join(path.read_bytes() for path in cmdstan.glob("make/local"))
    toolchain = (cmdstan, version_of(cmdstan), _conda_compiler(cmdstan), platform.machine())
    key = hashlib.sha256(source + repr((*toolchain, local_flags, STANC_OPTIONS)).encode())
    executable = cache_dir().resolve() / "programs" / key.hexdigest()[:24] / "program"
    checksum = executable.with_suffix(".sha256")
    # One lock for all programs, because a build may also write inside CmdStan's folder.
    if not _is_intact(executable, checksum):
        with FileLock(executable.parent.with_name("build.lock")):
            if not _is_intact(executable, checksum):
                _build(source, cmdstan, executable)
                with atomic(checksum) as draft:
                    draft.write_bytes(_digest(executable))
    return executable


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _is_intact(executable: Path, checksum: Path) -> bool:
    return (
        os.access(executable, os.X_OK)
        and checksum.is_file()
        and checksum.read_bytes() == _digest(executable)
    )


def _conda_compiler(cmdstan: Path) -> Path | None:
    """A conda build of CmdStan links only with the compiler that came with it."""
    names = ("*-conda-linux-gnu-c++", "*-apple-darwin*-clang++")
    return next((path for name in names for path in sorted(cmdstan.parent.glob(name))), None)


def _build(source: bytes, cmdstan: Path, executable: Path) -> None:
    logger.info("Compiling the Stan program (about half a minute, once)")
    # An outer `make test` must not pass its flags on to CmdStan's makefile.
    environment = {"CMDSTAN": str(cmdstan), "MAKEFLAGS": ""}
    options = {}
    if own := _conda_compiler(cmdstan):
        environment["MAKE"] = str(own.with_name("make"))
        # Relative to CmdStan's folder, where make runs: make splits absolute paths at spaces.
        options = {"CXX": f"../{own.name}", "TBB_INC": "../../include"}
        if platform.system() == "Darwin" and "SDKROOT" not in os.environ:
            environment["SDKROOT"] = subprocess.getoutput("xcrun --show-sdk-path")
    # Nor can a target have a space in it, which the cache's path and $TMPDIR may have.
    with workspace("/tmp") as folder, patch.dict(os.environ, environment):
        (folder / "program.stan").write_bytes(source)
        try:
            built = import_cmdstanpy().compile_stan_file(
                folder / "program.stan", stanc_options=dict(STANC_OPTIONS), cpp_options=options
            )
        except ValueError as error:
            raise _build_error(str(error), cmdstan) from None
        with atomic(executable) as draft:
            shutil.copy(built, draft)


def _build_error(console: str, cmdstan: Path) -> IntentinfError:
    if found := re.search(r"^(Syntax|Semantic) error.*?(?=^\S*make)", console, re.M | re.S):
        return InputError(f"Stan cannot compile sampler.stan_file:\n{found[0].strip()}")
    causes = [line for line in console.splitlines() if re.search(r"error|not found|No such", line)]
    return IntentinfError(
        f"The C++ build of the Stan program failed in {cmdstan}; check its compiler (on macOS, run "
        f"xcode-select --install), or use sampler=filter. {' '.join(causes[:3])[:600]}"
    )
