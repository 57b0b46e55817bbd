"""A sweep on a real Slurm of one node, which the test starts on loopback.

Opt in with INTENTINF_TEST_SLURM=1. It needs root, and Debian's slurmctld, slurmd, slurm-client and
munge. The node's GPU is only a name for Slurm to count.
"""

import os
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.pipeline.commands import TINY, run_fresh
from tests.pipeline.results import assert_same_result

pytestmark = pytest.mark.skipif(
    not os.environ.get("INTENTINF_TEST_SLURM"), reason="INTENTINF_TEST_SLURM is not set"
)

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
MinJobAge=3600
GresTypes=gpu
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=64000 Gres=gpu:1
PartitionName=all Nodes=node Default=YES
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def ask(command, env):
    return subprocess.run(
        command.split(), env=os.environ | env, capture_output=True, text=True
    ).stdout


def wait_until(happened):
    deadline = time.monotonic() + 60
    while not happened():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.fixture
def slurm():
    """The environment in which Slurm's commands reach it."""
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("Slurm listens at the host's name, and that is not loopback")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))  # A socket's path must be short.
        env, host = {"SLURM_CONF": str(folder / "slurm.conf")}, socket.gethostname().split(".")[0]
        ports = free_port(), free_port()
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, host=host, ports=ports))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")
        (folder / "munge.key-file").write_bytes(secrets.token_bytes(64))

        def start(*command):
            daemon = stack.enter_context(subprocess.Popen(command, env=os.environ | env))
            stack.callback(daemon.terminate)

        files = ("socket", "key-file", "pid-file", "seed-file")
        start("munged", "--foreground", "--force", *(f"--{f}={folder}/munge.{f}" for f in files))
        wait_until((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node")
        wait_until(lambda: "idle" in ask("sinfo --noheader", env))
        yield env


def test_a_sweep_on_slurm_gives_the_same_result_and_samples_without_gpus(
    slurm, reference, tmp_path
):
    sweep = ["-m", "intention=each", *TINY, "output_dir=out", "sampling_jobs=2"]
    launcher = ["hydra/launcher=slurm", "hydra.launcher.gpus_per_node=1"]
    run_fresh(*sweep, *launcher, cwd=tmp_path, env=slurm).ok()
    assert_same_result(tmp_path / "out", reference)
    jobs = ask("squeue --noheader --states=all --array --format=%c,%b", slurm).split()
    asked = sorted((int(job.partition(",")[0]), "gpu" in job) for job in jobs)
    assert asked[-3:] == [(4, True)] * 3
    assert set(asked[:-3]) == {(1, False)}
