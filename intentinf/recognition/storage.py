"""A model's folder: `model.json`, and the arrays that it names. Reading it runs no code."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from intentinf.atomic import atomic
from intentinf.bayes.prior import learn_prior
from intentinf.data.ragged import Ragged
from intentinf.data.schema import Schema
from intentinf.data.vocabulary import Vocabulary
from intentinf.errors import InputError
from intentinf.networks.building import class_name, find_class
from intentinf.networks.config import NETWORKS
from intentinf.recognition.calibration import OFF, Calibration
from intentinf.recognition.counts import Counts
from intentinf.recognition.ensemble import Ensemble
from intentinf.recognition.held_out import HeldOut
from intentinf.recognition.parts import Parts

FORMAT_VERSION = 2
_CARD = "model.json"
_ARRAYS = "arrays-{}.safetensors"


def write_parts(parts: Parts, folder: Path) -> None:
    """The arrays are named by content and go first, so a kill leaves the old model or the new."""
    taken = folder.is_file() or any(folder.glob("[!.]*"))
    if taken and not any(folder.glob(_ARRAYS.format("*"))):
        raise InputError(f"{folder} holds something other than a model; save to a new folder.")
    content = safetensors.torch.save(_arrays(parts))
    digest = _digest(content)
    card = {
        "format_version": FORMAT_VERSION,
        "intentions": parts.intentions,
        "actions": parts.vocabulary.names,
        "case_sensitive": parts.vocabulary.case_sensitive,
        "simulated": parts.simulated,
        "network": _describe(parts),
        "prior": parts.prior.tolist(),
        "schema": asdict(parts.schema),
        "arrays": digest,
    }
    text = json.dumps(card | {"checksum": checksum(card)}, indent=2, ensure_ascii=False)
    with atomic(folder / _ARRAYS.format(digest)) as draft:
        draft.write_bytes(content)
    with atomic(folder / _CARD) as draft:
        draft.write_text(text, encoding="utf-8")
    for path in folder.glob(_ARRAYS.format("*")):
        if path.name != _ARRAYS.format(digest):
            path.unlink()


def read_parts(folder: Path, network_class: type | None) -> Parts:
    with _opened(folder) as (card, arrays):
        return _parts(card, arrays, network_class)


def read_prior(folder: Path) -> np.ndarray:
    """The learnt prior alone, which needs no network's class."""
    with _opened(folder) as (card, _):
        return np.array(card["prior"])


def checksum(card: dict[str, Any]) -> str:
    """Of what the card says, however it is laid out. It names the arrays by their own checksum."""
    return _digest(json.dumps(card, sort_keys=True).encode())


@contextmanager
def _opened(folder: Path) -> Iterator[tuple[Any, dict[str, torch.Tensor]]]:
    """The card and the arrays, checked and in today's format."""
    if not (folder / _CARD).is_file():
        raise InputError(f"{folder} has no {_CARD}; give the model/ folder of a result.")
    try:
        card = json.loads((folder / _CARD).read_text(encoding="utf-8"))
        if card["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was saved by a later intentinf; upgrade to open it.")
        content = (folder / _ARRAYS.format(int(card["arrays"]))).read_bytes()
        if _digest(content) != card["arrays"]:
            raise ValueError("its arrays fail their checksum")
        arrays = safetensors.torch.load(content)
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


def _upgrade_format_1(card: Any, arrays: dict[str, torch.Tensor]) -> None:
    """Its likelihoods stay as they were. Of its training data, it knows the held-out labels."""
    for name, off in {"reach": np.inf, "softening": OFF, "floor": 0}.items():
        arrays[f"calibration/{name}"] = torch.tensor(off, dtype=torch.float64)
    arrays["training/fingerprints"] = torch.zeros(0, dtype=torch.int64)
    n_intentions, labels = len(card["intentions"]), arrays.get("held_out/labels")
    if labels is not None:
        arrays["held_out/people"] = torch.arange(len(labels))
    known = np.arange(n_intentions) if labels is None else labels.numpy()
    card |= {"prior": learn_prior(known, n_intentions), "schema": {}}


def _digest(content: bytes) -> str:
    return str(int.from_bytes(hashlib.sha256(content).digest()[:8]))


def _describe(parts: Parts) -> dict[str, Any]:
    options = {
        key: value for key, value in parts.network.items() if key not in ("_target_", "name")
    }
    own = class_name(find_class(parts.network["_target_"]))
    built_in = [name for name, config in NETWORKS.items() if config._target_ == own]
    return {
        **({"name": built_in[0]} if built_in else {"class": own}),
        "options": options,
        "jobs": len(parts.ensemble.networks),
        "folds": len(parts.ensemble.networks[0]),
    }


def _arrays(parts: Parts) -> dict[str, torch.Tensor]:
    groups: dict[str, dict[str, Any]] = {
        "networks": parts.ensemble.module.state_dict(),
        "calibration": parts.calibration._asdict(),
        "counts": {"cells": parts.counts.cells, "weights": parts.counts.weights},
        "training": {"fingerprints": parts.trained_on},
    }
    if held_out := parts.held_out:
        groups["held_out"] = {
            "log_likelihood": held_out.log_likelihood.values,
            "misfit": held_out.misfit.values,
            "offsets": held_out.misfit.offsets,
            "labels": held_out.labels,
            "people": held_out.people,
        }
    return {
        f"{group}/{name}": torch.as_tensor(value).contiguous().clone()
        for group, arrays in groups.items()
        for name, value in arrays.items()
    }


def _parts(card: Any, arrays: dict[str, torch.Tensor], network_class: type | None) -> Parts:
    def group(prefix: str) -> dict[str, torch.Tensor]:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}

    stored = card["network"]
    if "class" in stored and network_class is None:
        raise InputError(
            f"This model needs the class {stored['class']}, and loading imports nothing unasked: "
            "pass it as load(path, network_class=...), or choose its YAML file with model=NAME."
        )
    target = network_class if "class" in stored else NETWORKS[stored["name"]]._target_
    network = {**stored["options"], "_target_": target}
    sizes = {"n_actions": len(card["actions"]), "n_intentions": len(card["intentions"])}
    ensemble = Ensemble.untrained(network, stored["jobs"], stored["folds"], **sizes)
    ensemble.module.load_state_dict(group("networks/"))

    held_out = None
    if held := {name: value.numpy() for name, value in group("held_out/").items()}:
        misfit = Ragged(held["misfit"], held["offsets"])
        held_out = HeldOut(
            misfit.like(held["log_likelihood"]), misfit, held["labels"], held["people"]
        )
    return Parts(
        intentions=tuple(card["intentions"]),
        vocabulary=Vocabulary(tuple(card["actions"]), card["case_sensitive"]),
        network=network,
        ensemble=ensemble,
        counts=Counts(arrays["counts/cells"].numpy(), arrays["counts/weights"].numpy(), **sizes),
        calibration=Calibration(**group("calibration/")),
        held_out=held_out,
        simulated=card["simulated"],
        prior=np.array(card["prior"]),
        schema=Schema.from_json(card["schema"]),
        trained_on=arrays["training/fingerprints"].numpy(),
    )
