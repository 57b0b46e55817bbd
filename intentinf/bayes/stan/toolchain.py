"""Finding or fetching CmdStan, and compiling programs into a cache keyed by their content."""

import asyncio
import hashlib
import logging
import os
import platform
import re
import shutil
import subprocess
from importlib import import_module
from multiprocessing.pool import ThreadPool
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

from filelock import FileLock

from intentinf.atomic import atomic
from intentinf.bayes.processes import scratch_folder
from intentinf.environment import cache_dir, changed, shipped
from intentinf.errors import InputError, IntentinfError

logger = logging.getLogger(__name__)

OLDEST = (2, 37)
PACKAGE = "cmdstan>=2.37,<3"

STANC_OPTIONS = {"O1": True}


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


def import_cmdstanpy() -> ModuleType:
    """It logs every chain, and warns of what the stage checks and reports itself."""
    logging.getLogger("cmdstanpy").setLevel(logging.CRITICAL)
    return import_module("cmdstanpy")


def stan_source(stan_file: str | None, default: str = "share.stan") -> bytes:
    """The user's program, or the shipped one."""
    path = Path(stan_file).expanduser() if stan_file else shipped("stan_models") / default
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
    with scratch_folder("/tmp") as folder, changed(environment):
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
