import pytest

from tests.pipeline.commands import TINY, run

OWN_NETWORKS = """
import glob
import os
import signal
import time

from torch import nn

from intentinf.networks.interface import Network


class Bigram(Network):
    context = 1

    def __init__(self, n_actions, width):
        super().__init__()
        self.layers = nn.Sequential(nn.Embedding(n_actions + 1, width), nn.Linear(width, n_actions))

    def forward(self, tokens):
        fault = os.environ.get("FAULT") if self.training else None
        if fault == "death":
            while len(glob.glob("out/work/jobs/*/manifest.json")) < 3:  # the variant before
                time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGKILL)
        return self.layers(tokens) * (float("nan") if fault == "nan" else 1)
"""


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """The result folder of an undisturbed tiny multirun."""
    folder = tmp_path_factory.mktemp("reference")
    run("-m", "intention=0,1,2", *TINY, "output_dir=out", cwd=folder).ok()
    return folder / "out"


@pytest.fixture
def project(tmp_path):
    """A user's folder with their own network, which fails in the way that $FAULT names."""
    folder = tmp_path / "mon projet é"
    (folder / "my conf" / "model").mkdir(parents=True)
    (folder / "my conf" / "model" / "mine.yaml").write_text("_target_: my_nets.Bigram\nwidth: 8\n")
    (folder / "my_nets.py").write_text(OWN_NETWORKS)
    return folder
