"""`task=doctor`: whether this installation can do its work, and the fix where it cannot."""

import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from intentinf.bayes.stan.toolchain import find_cmdstan, version_of
from intentinf.environment import NOT_INSTALLED, cache_dir, installed_version, versions
from intentinf.errors import IntentinfError
from intentinf.pipeline import console
from intentinf.pipeline.settings import Settings

OK, NOTE, PROBLEM = "ok", "note", "problem"
PLUGINS = {
    "joblib": "hydra-joblib-launcher",
    "submitit": "hydra-submitit-launcher",
    "optuna": "hydra-optuna-sweeper",
}


class Check(NamedTuple):
    status: str
    text: str
    fix: str = ""


def examine(settings: Settings) -> None:
    """Downloads nothing, compiles nothing and contacts nobody."""
    checks: dict[str, Callable[[], Check]] = {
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
            result = check()
        except IntentinfError as error:
            result = Check(PROBLEM, str(error))
        except Exception as error:
            result = Check(PROBLEM, console.cause(error), "install intentinf in a new venv")
        print(f"{result.status:8}{name:10}{result.text}")
        if result.fix:
            print(f"{'':18}Fix: {result.fix}")
        if result.status == PROBLEM:
            problems.append(name)
    if problems:
        raise IntentinfError(f"Something is wrong with: {', '.join(problems)}.")


def _versions() -> Check:
    found = versions()
    text = ", ".join(f"{name} {version}" for name, version in found.items())
    if NOT_INSTALLED in found.values():
        return Check(NOTE, text, "run `make setup`, or `pip install .` in the checkout")
    return Check(OK, text)


def _cache() -> Check:
    folder = cache_dir()
    try:
        TemporaryFile(dir=next(filter(Path.exists, [folder, *folder.absolute().parents]))).close()
    except OSError as error:
        text = f"cannot write to {folder} ({error.strerror})"
        return Check(PROBLEM, text, "set INTENTINF_CACHE to a folder that you can write to")
    return Check(OK, str(folder))


def _cmdstan() -> Check:
    if (cmdstan := find_cmdstan()) is None:
        fix = "run `python -m intentinf.bayes.cmdstan` while online, or use sampler=filter"
        return Check(NOTE, "none yet; the first run fetches it (200 MB)", fix)
    return Check(OK, f"{'.'.join(map(str, version_of(cmdstan)))} in {cmdstan}")


def _compiler() -> Check:
    from intentinf.bayes.stan.toolchain import compiler

    try:
        cmdstan = find_cmdstan()
    except IntentinfError:
        return Check(NOTE, "not looked for, since CmdStan is not usable")
    if cmdstan is None:
        return Check(OK, "one comes with CmdStan")
    if found := compiler(cmdstan):
        return Check(OK, str(found))
    fix = "install g++ and make (on macOS: xcode-select --install), or use sampler=filter"
    return Check(PROBLEM, f"no C++ compiler for {cmdstan}", fix)


def _gpu() -> Check:
    import torch

    from intentinf.devices import FIX, cuda_fault, usable_gpus

    if fault := cuda_fault():
        return Check(NOTE, f"CUDA fails ({fault}), so training runs on the CPU", FIX)
    if usable_gpus():
        return Check(OK, ", ".join(map(torch.cuda.get_device_name, range(usable_gpus()))))
    if torch.backends.mps.is_available():
        return Check(OK, "training runs on the CPU; trainer.accelerator=mps asks for Apple's GPU")
    if shutil.which("nvidia-smi"):
        fix = "install a CUDA build of torch that the driver supports; check CUDA_VISIBLE_DEVICES"
        return Check(NOTE, f"there is a driver, but torch {torch.__version__} sees no GPU", fix)
    return Check(OK, "none; training runs on the CPU")


def _wandb(settings: Settings) -> Check:
    from intentinf.reporting.wandb_session import planned_mode

    mode = planned_mode(settings.wandb)
    if mode == "offline" and settings.wandb.mode != "offline":
        return Check(NOTE, mode, "to log online, run `wandb login` and leave WANDB_MODE unset")
    return Check(OK, mode)


def _extras() -> Check:
    missing = [extra for extra, name in PLUGINS.items() if installed_version(name) == NOT_INSTALLED]
    if missing:
        fix = f'to use them, run pip install ".[{",".join(missing)}]" in the checkout'
        return Check(NOTE, f"not installed: {', '.join(missing)}", fix)
    return Check(OK, ", ".join(PLUGINS))
