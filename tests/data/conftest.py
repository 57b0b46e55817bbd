from datetime import datetime, timedelta
from random import Random

import pandas as pd
import pytest

from intentinf.data.config import EventsConfig
from intentinf.data.loading import load_sequences
from intentinf.errors import InputError

ACTIONS = ["open fridge", "grab café", "NA", "None", "pour, stir", 'say "hi"', "wait"]


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("INTENTINF_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def truth():
    """Twelve sequences by id, some longer than nine steps."""
    rng = Random(0)
    return {f"{number:03}": rng.choices(ACTIONS, k=(3, 11)[number % 2]) for number in range(12)}


@pytest.fixture
def log(truth):
    """`truth` as shuffled rows, so that only the step or the timestamp gives the order."""
    rows = [
        {
            "sequence_id": name,
            "user": f"P{int(name) % 4}",
            "intention": ("make tea", "Müsli")[int(name) // 4 % 2],
            "step": step,
            "timestamp": datetime(2024, 1, 31, 22, 50)
            + timedelta(days=2 * int(name), seconds=1013 * step),
            "action": action,
            "condition": "AB"[int(name) % 2],
        }
        for name, actions in truth.items()
        for step, action in enumerate(actions, 1)
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=0).reset_index(drop=True)


@pytest.fixture
def by_id():
    """A sequences as {sequence id: action names}."""

    def convert(sequences):
        pairs = zip(sequences.table["sequence_id"], sequences.actions, strict=True)
        return {name: [sequences.action_names[code] for code in codes] for name, codes in pairs}

    return convert


@pytest.fixture
def read(tmp_path):
    """Save text or bytes under a name, and read that as a log."""

    def save_and_read(content, name="log.csv", *, for_training=False, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_sequences(EventsConfig(path=str(path), **options), for_training=for_training)

    return save_and_read


@pytest.fixture
def refusal(read):
    """The one-line message with which `read` refuses."""

    def message(*args, **options):
        with pytest.raises(InputError) as caught:
            read(*args, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return message
