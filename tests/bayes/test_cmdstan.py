import os
import shutil
import subprocess
import sys

import pytest

from intentinf import IntentinfError
from intentinf.bayes.stan.toolchain import (
    compiled,
    compiler,
    ensure_cmdstan,
    find_cmdstan,
    stan_source,
)


def lay_out_cmdstan(folder, version):
    (folder / "bin").mkdir(parents=True)
    (folder / "bin" / "stanc").touch()
    (folder / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    return folder


@pytest.fixture
def bare_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("INTENTINF_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CMDSTAN", raising=False)
    return tmp_path


def test_the_users_own_cmdstan_comes_first(bare_home, monkeypatch):
    assert find_cmdstan() is None
    fetched = lay_out_cmdstan(bare_home / "cache/cmdstan/bin/cmdstan", "2.39.0")
    assert find_cmdstan() is None, "a fetch that was cut short does not count"
    (bare_home / "cache/cmdstan/.complete").touch()
    lay_out_cmdstan(bare_home / ".cmdstan/cmdstan-2.9.0", "2.9.0")
    assert find_cmdstan() == fetched
    lay_out_cmdstan(bare_home / ".cmdstan/cmdstan-2.37.0", "2.37.0")
    newest = lay_out_cmdstan(bare_home / ".cmdstan/cmdstan-2.38.0", "2.38.0")
    assert ensure_cmdstan() == newest
    monkeypatch.setenv("CMDSTAN", str(lay_out_cmdstan(bare_home / "own", "2.37.0")))
    assert find_cmdstan() == bare_home / "own"


def test_a_wrong_cmdstan_variable_is_refused(bare_home, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(bare_home))
    with pytest.raises(IntentinfError, match="is not a built CmdStan"):
        ensure_cmdstan()


def test_a_failed_fetch_says_what_to_do_and_leaves_no_cmdstan(bare_home, monkeypatch):
    async def offline(*_arguments, **_options):
        raise OSError("no route\nto the channel")

    monkeypatch.setattr("rattler.solve", offline)
    with pytest.raises(IntentinfError, match=r"no route to the channel.*sampler=filter"):
        ensure_cmdstan()
    assert find_cmdstan() is None


def test_a_compiled_program_is_reused():
    executable = compiled(stan_source(None))
    built = executable.stat().st_mtime_ns
    assert compiled(stan_source(None)).stat().st_mtime_ns == built
    assert compiler(ensure_cmdstan())


def test_two_processes_rebuild_a_damaged_program_once(tmp_path, monkeypatch):
    intact = compiled(stan_source(None))
    cache = tmp_path / "mön cache"
    entry = shutil.copytree(intact.parent, cache / "programs" / intact.parent.name)
    (entry / intact.name).write_bytes(intact.read_bytes()[:5000])
    environment = os.environ | {"CMDSTAN": str(ensure_cmdstan()), "INTENTINF_CACHE": str(cache)}
    code = (
        "import logging, intentinf; logging.basicConfig(level='INFO');"
        "print(intentinf.infer([[[1, 0]]], [1]).share_mean[0, 0, 0])"
    )
    command = [sys.executable, "-c", code]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    runs = [subprocess.Popen(command, env=environment, **pipes) for _ in range(2)]
    answers, logs = zip(*(run.communicate() for run in runs), strict=True)

    assert [float(answer) for answer in answers] == pytest.approx([2 / 3] * 2, abs=0.02)
    lines = "".join(logs).splitlines()
    assert sum("Compiling" in line for line in lines) == 1
    assert all(line.startswith("INFO:intentinf") for line in lines), "library noise"
