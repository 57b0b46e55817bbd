import gc
import os
import shutil
import signal
from pathlib import Path

import pytest

OFF_THE_NETWORK = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's data, which is not part of the project."""
    folder = os.environ.get("INTENTINF_TEST_DATA")
    if not folder:
        pytest.skip("INTENTINF_TEST_DATA is not set")
    return Path(folder).resolve()


def pytest_configure(config):
    if config.option.markexpr != "gpu":  # Many tests demand equal results, which CUDA's are not.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    gc.set_threshold(50_000)  # as the command line does
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # A suite started in the background inherits an ignored Ctrl-C, and would pass that on.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def chain_sequences():
    from tests.chains import simulate

    return simulate(n_train=480, n_test=300)


@pytest.fixture(scope="session")
def chain_model(chain_sequences):
    import intentinf

    return intentinf.fit(chain_sequences, model_options={"width": 16})


@pytest.fixture(scope="session")
def rich_model():
    import intentinf
    from tests.chains import rich_log

    features = ["dwell", "target"]
    return intentinf.fit(rich_log(360), feature_columns=features, model_options={"width": 16})


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    found = [*filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))]
    if not found and not os.environ.get("CI"):
        pytest.skip("no Chromium on PATH")
    assert found, "CI needs Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found[0], args=OFF_THE_NETWORK)
