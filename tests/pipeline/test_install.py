"""The installed command, in new environments that borrow this one's libraries."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest

from intentinf.bayes.stan.toolchain import find_cmdstan
from intentinf.environment import cache_dir
from tests.pipeline.commands import ROOT, TINY, run_fresh
from tests.pipeline.results import assert_same_result, metrics, posteriors

PROJECT = (
    "intentinf",
    "conf",
    "stan_models",
    "pyproject.toml",
    "README.md",
    "LICENSE",
    ".gitignore",
)
NO_PATH = {"PYTHONPATH": ""}


def call(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the project as it is now, committed or not."""
    folder = tmp_path_factory.mktemp("source")
    for name in PROJECT:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    call("git", *author, "-c", "commit.gpgsign=false", "commit", "-m", "Snapshot", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """Built from the sdist, so that it tests both."""
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
    assert len(list(folder.glob("intentinf-*.tar.gz"))) == 1
    return next(folder.glob("intentinf-*.whl"))


def install(requirement, folder):
    """Returns the command and the environment's own site-packages."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    # Python reads no .pth file in a folder named this way, so the editable checkout stays unseen.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    call(folder / "bin" / "python", "-m", "pip", "install", *options, requirement)
    return folder / "bin" / "intentinf", packages


def sources_in(packages):
    return {path for path in packages.rglob("*") if "__pycache__" not in path.parts}


def test_the_wheel_holds_what_is_not_python(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    for name in ("py.typed", "conf/config.yaml", "stan_models/share.stan"):
        assert f"intentinf/{name}" in names


def test_the_wheel_runs_stan_on_a_users_own_network(wheel, project):
    command, packages = install(wheel, project.parent / "environnement é")
    before = sources_in(packages)
    own = ["--config-dir", "my conf", "model=mine"]
    options = {"cwd": project, "env": NO_PATH, "program": [command]}
    run_fresh(
        "-m", "intention=0,1,2", *own, *TINY, "sampler=stan", "output_dir=out", **options
    ).ok()
    assert (posteriors(project / "out")["rhat"] < 1.01).all()
    assert sources_in(packages) == before

    predict = ["task=predict", "model_dir=out/model", *TINY, "output_dir=predicted"]
    run_fresh(*predict, **options).refused("Bigram")
    run_fresh(*predict, *own, **options).ok()
    assert metrics(project / "predicted")["n_sequences"] == 24 + 9
    assert metrics(project / "predicted")["n_scored"] == 9


def test_an_install_from_git_gives_the_checkouts_result(source, reference, tmp_path):
    command, _ = install(f"git+{source.as_uri()}", tmp_path / "environment")
    arguments = ["-m", "intention=0,1,2", *TINY, "output_dir=out"]
    run_fresh(*arguments, cwd=tmp_path, env=NO_PATH, program=[command]).ok()
    assert_same_result(tmp_path / "out", reference)


def test_a_home_that_cannot_be_written_stops_nothing(tmp_path):
    (tmp_path / "home").touch()  # Nobody can make a folder in a file, not even root.
    np.savez(tmp_path / "mine.npz", p=[[0.2, 0.6], [0.5, 0.1]], lengths=[2])
    env = {"HOME": str(tmp_path / "home"), "INTENTINF_CACHE": str(cache_dir())}
    env |= {"CMDSTAN": str(find_cmdstan()), "XDG_CACHE_HOME": "", "XDG_CONFIG_HOME": ""}
    arguments = ["task=infer", "from_dir=mine.npz", "report.save_figures=false", "output_dir=out"]
    assert "posteriors pass" in run_fresh(*arguments, cwd=tmp_path, env=env).ok().out
