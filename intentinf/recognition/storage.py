"""A model's folder: `model.json`, and the arrays that it names. Reading it runs no code."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from intentinf.atomic import atomic
from intentinf.bayes.probability import learn_prior
from intentinf.errors import InputError
from intentinf.recognition.cues import Cues
from intentinf.recognition.pooling import OFF
from intentinf.recognition.sources.counts import Counts

FORMAT_VERSION = 2
_CARD = "model.json"
_ARRAYS = "arrays-{}.safetensors"

Card = dict[str, Any]
Arrays = dict[str, dict[str, Any]]  # by group and name


def write(folder: Path, card: Card, arrays: Arrays) -> None:
    """The arrays are named by content and go first, so a kill leaves the old model or the new."""
    taken = folder.is_file() or any(folder.glob("[!.]*"))
    if taken and not any(folder.glob(_ARRAYS.format("*"))):
        raise InputError(f"{folder} holds something other than a model; save to a new folder.")
    content = _content(arrays)
    digest = _digest(content)
    # Through JSON first, so that the checksum is of what will be read back.
    card = json.loads(json.dumps({"format_version": FORMAT_VERSION, **card, "arrays": digest}))
    text = json.dumps(card | {"checksum": checksum(card)}, indent=2, ensure_ascii=False)
    with atomic(folder / _ARRAYS.format(digest)) as draft:
        draft.write_bytes(content)
    with atomic(folder / _CARD) as draft:
        draft.write_text(text, encoding="utf-8")
    for path in folder.glob(_ARRAYS.format("*")):
        if path.name != _ARRAYS.format(digest):
            path.unlink()


@contextmanager
def opened(folder: Path) -> Iterator[tuple[Card, Arrays]]:
    """Checked, and in today's format. What does not fit while they are used is called damage."""
    if not (folder / _CARD).is_file():
        raise InputError(f"{folder} has no {_CARD}; give the model/ folder of a result.")
    try:
        card = json.loads((folder / _CARD).read_text(encoding="utf-8"))
        if card["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was saved by a later intentinf; upgrade to open it.")
        content = (folder / _ARRAYS.format(int(card["arrays"]))).read_bytes()
        if _digest(content) != card["arrays"]:
            raise ValueError("its arrays fail their checksum")
        arrays: Arrays = {}
        for key, value in safetensors.torch.load(content).items():
            group, _, name = key.partition("/")
            arrays.setdefault(group, {})[name] = value
        if card["format_version"] == 1 and "checksum" not in card:
            _upgrade_format_1(card, arrays)
        elif card.pop("checksum") != checksum(card):
            raise ValueError(f"{_CARD} fails its checksum, so it was edited after it was saved")
        yield card, arrays
    except InputError:
        raise
    except (FileNotFoundError, KeyError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"The model in {folder} is damaged or does not fit: {cause}") from error


def checksum(card: Card) -> str:
    """Of what the card says, however it is laid out. It names the arrays by their own checksum."""
    return _digest(json.dumps(card, sort_keys=True).encode())


def digest_of(arrays: Arrays, about: Any) -> str:
    return _digest(_content(arrays) + json.dumps(about).encode())


def _content(arrays: Arrays) -> bytes:
    return safetensors.torch.save(
        {
            f"{group}/{name}": torch.as_tensor(value).contiguous().clone()
            for group, named in arrays.items()
            for name, value in named.items()
        }
    )


def _digest(content: bytes) -> str:
    return str(int.from_bytes(hashlib.sha256(content).digest()[:8]))


def _upgrade_format_1(card: Card, arrays: Arrays) -> None:
    """Its likelihoods stay as they were. Of its training data, it knows the held-out labels."""
    n_actions, n_intentions = len(card["actions"]), len(card["intentions"])
    counted, counts = arrays.pop("counts"), Counts(n_actions, n_intentions, order=2)
    cells = np.unravel_index(counted["cells"].numpy(), (n_actions + 1, n_actions, n_intentions))
    previous, actions, intentions = map(torch.as_tensor, cells)
    counts.tally(previous, actions, intentions, counted["weights"])
    arrays["sources"] = {
        "is_known": torch.isin(torch.arange(n_actions + 1), actions),
        **{f"parts.0.weights.{name}": value for name, value in arrays.pop("networks").items()},
        **counts.state_dict(prefix="parts.1."),
    }
    for name, off in {"reach": np.inf, "softening": OFF, "floor": 0}.items():
        arrays["calibration"][name] = torch.tensor(off, dtype=torch.float64)
    zeros = torch.zeros_like(arrays["calibration"]["by_source"][0])
    arrays["calibration"]["temperature"] = arrays["calibration"]["temperature"] + zeros
    arrays["calibration"]["classifies"], arrays["cues"] = zeros, Cues().scales._asdict()
    fingerprints = torch.zeros(0, dtype=torch.int64)
    arrays["training"] = {"fingerprints": fingerprints, "base_rates": counts.anyone}
    labels = np.arange(n_intentions)
    if held_out := arrays.get("held_out"):
        labels = held_out["labels"].numpy()
        held_out["people"] = torch.arange(len(labels))
    card["sources"] = [{"name": "counts", "options": {"order": 2}}]
    card |= {"prior": learn_prior(labels, n_intentions), "schema": {}, "cues": [], "log_losses": {}}
