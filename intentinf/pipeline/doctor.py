"""`task=doctor`: whether this installation can do its work, and the fix where it cannot."""

import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from intentinf.bayes.cmdstan import find_cmdstan, version_of
from intentinf.errors import IntentinfError
from intentinf.locations import cache_dir
from intentinf.pipeline import console
from intentinf.pipeline.schema import Settings
from intentinf.pipeline.versions import NOT_INSTALLED, installed_version, versions

OK, NOTE, PROBLEM = "ok", "note", "problem"
PLUGINS = {
    "joblib": "hydra-joblib-launcher",
    "submitit": "hydra-submitit-launcher",
    "optuna": "hydra-optuna-sweeper",
}


class Finding(NamedTuple):
    status: str
    text: str
    fix: str = ""


def examine(settings: Settings) -> None:
    """Downloads nothing, compiles nothing and contacts nobody."""
    checks: dict[str, Callable[[], Finding]] = {
        "Versions": _versions,
        "Cache": _cache,
        "CmdStan": _cmdstan,
        "Compiler": _compiler,
        "GPU": _gpu,
        "W&B": lambda: _wandb(settings),
        "Extras": _extras,
    }
    problems = []
    for name, check in checks.items():
        try:
            finding = check()
        except IntentinfError as error:
            finding = Finding(PROBLEM, str(error))
        except Exception as error:
            finding = Finding(PROBLEM, console.cause(error), "install intentinf in a new venv")
        print(f"{finding.status:8}{name:10}{finding.text}")
        if finding.fix:
            print(f"{'':18}Fix: {finding.fix}")
        if finding.status == PROBLEM:
            problems.append(name)
    if problems:
        raise IntentinfError(f"Something is wrong with: {', '.join(problems)}.")


def _versions() -> Finding:
    found = versions()
    text = ", ".join(f"{name} {version}" for name, version in found.items())
    if NOT_INSTALLED in found.values():
        return Finding(NOTE, text, "run `make setup`, or `pip install .` in the checkout")
    return Finding(OK, text)


def _cache() -> Finding:
    folder = cache_dir()
    try:
        TemporaryFile(dir=next(filter(Path.exists, [folder, *folder.absolute().parents]))).close()
    except OSError as error:
        text = f"cannot write to {folder} ({error.strerror})"
        return Finding(PROBLEM, text, "set INTENTINF_CACHE to a folder that you can write to")
    return Finding(OK, str(folder))


def _cmdstan() -> Finding:
    if (cmdstan := find_cmdstan()) is None:
        fix = "run `python -m intentinf.bayes.cmdstan` while online, or use sampler=filter"
        return Finding(NOTE, "none yet; the first run fetches it (200 MB)", fix)
    return Finding(OK, f"{'.'.join(map(str, version_of(cmdstan)))} in {cmdstan}")


def _compiler() -> Finding:
    from intentinf.bayes.compilation import compiler

    try:
        cmdstan = find_cmdstan()
    except IntentinfError:
        return Finding(NOTE, "not looked for, since CmdStan is not usable")
    if cmdstan is None:
        return Finding(OK, "one comes with CmdStan")
    if found := compiler(cmdstan):
        return Finding(OK, str(found))
    fix = "install g++ and make (on macOS: xcode-select --install), or use sampler=filter"
    return Finding(PROBLEM, f"no C++ compiler for {cmdstan}", fix)


def _gpu() -> Finding:
    import torch

    if torch.cuda.is_available():
        names = map(torch.cuda.get_device_name, range(torch.cuda.device_count()))
        return Finding(OK, ", ".join(names))
    if torch.backends.mps.is_available():
        return Finding(OK, "Apple's MPS")
    if shutil.which("nvidia-smi"):
        fix = "install a CUDA build of torch that the driver supports; check CUDA_VISIBLE_DEVICES"
        return Finding(NOTE, f"there is a driver, but torch {torch.__version__} sees no GPU", fix)
    return Finding(OK, "none; training runs on the CPU")


def _wandb(settings: Settings) -> Finding:
    from intentinf.reporting.wandb_session import planned_mode

    mode = planned_mode(settings.wandb)
    if mode == "offline" and settings.wandb.mode != "offline":
        return Finding(NOTE, mode, "to log online, run `wandb login` and leave WANDB_MODE unset")
    return Finding(OK, mode)


def _extras() -> Finding:
    missing = [extra for extra, name in PLUGINS.items() if installed_version(name) == NOT_INSTALLED]
    if missing:
        fix = f'to use them, run pip install ".[{",".join(missing)}]" in the checkout'
        return Finding(NOTE, f"not installed: {', '.join(missing)}", fix)
    return Finding(OK, ", ".join(PLUGINS))
