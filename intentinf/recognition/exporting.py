"""The whole calibrated step as one ONNX file, which needs nothing of ours to run."""

import json
import math
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from intentinf.atomic import atomic
from intentinf.data.sequences import FEATURE, GAP, UNSEEN
from intentinf.environment import quiet
from intentinf.errors import InputError, IntentinfError
from intentinf.recognition.config import ERROR_RATES
from intentinf.recognition.sources.interface import Observation, leaves, map_state

if TYPE_CHECKING:
    from intentinf.recognition.model import Model

OUTPUTS = ("probability", "next_action", "next_state")
_OPSET = 18


class FlatStep(nn.Module):
    """`Step` with its state in one row of float32, which is all zeros at the start."""

    def __init__(self, model: "Model", prior: np.ndarray) -> None:
        super().__init__()
        self.step, self.cues, self.prior = model.step, model.sources.cues, torch.tensor(prior)
        self.features = [name for name in self.cues.columns if name != GAP]
        self.start = _flat(self.step.start)
        self.widths = [part.numel() for part in leaves(self.step.start) if part.numel()]

    def blank_inputs(self, n_streams: int) -> dict[str, Tensor]:
        inputs = {
            "action": torch.zeros(n_streams, dtype=torch.int64),
            "state": torch.zeros(n_streams, sum(self.widths)),
        }
        if GAP in self.cues.columns:
            inputs["gap"] = torch.full((n_streams,), np.nan)
        if self.features:
            inputs["features"] = torch.full((n_streams, len(self.features)), np.nan)
        return inputs

    def forward(
        self,
        action: Tensor,
        state: Tensor,
        gap: Tensor | None = None,
        features: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        state = torch.where(state.abs().amax(1, keepdim=True) > 0, state, self.start)
        parts = iter(state.split(self.widths, dim=1))

        def unpacked(like: Tensor) -> Tensor:
            shape = action.shape[0], *like.shape[1:]
            return (
                next(parts).reshape(shape).to(like.dtype) if like.numel() else like.new_zeros(shape)
            )

        before = map_state(unpacked, self.step.start)
        levels = before.held
        if self.cues.each:
            cells = [] if gap is None else [torch.where(gap >= 0, gap, np.nan)[:, None]]
            levels = self.cues.levels(
                torch.cat(cells if features is None else [*cells, features], dim=1)
            )
        is_action = (action >= 0) & (action < before.repeats.shape[1])
        outcome, after = self.step(before, Observation(action.where(is_action, UNSEEN), levels))
        probability = (outcome.pooled.log_likelihood + self.prior.log()).softmax(-1).float()
        next_action = (probability[:, :, None] * self.step.log_next(after).exp()).sum(1)
        return probability, next_action, _flat(after)


def export(model: "Model", path: Path, prior: np.ndarray) -> None:
    if not find_spec("onnxscript"):
        raise IntentinfError(
            'Exporting needs an extra; in the checkout, run pip install ".[onnx]".'
        )
    if not all(isinstance(part, Tensor) for part in leaves(model.step.start)):
        raise InputError(
            "An exported state has a fixed width, so give your network a `context`, or keep the "
            "state of its `step` in tensors that do not grow."
        )
    flat = FlatStep(model, prior).eval()
    in_batches = model.sources.networks.stream.in_batches
    inputs, batch = flat.blank_inputs(2 if in_batches else 1), torch.export.Dim("batch")
    # The exporter reports on torchvision and on its own deprecations.
    with torch.no_grad(), quiet("torch.onnx"), warnings.catch_warnings(action="ignore"):
        flat(**inputs)  # What is cached must come from real tensors.
        try:
            # In two steps, since the second alone would fix the batch size where it cannot vary.
            shapes = {name: {0: batch} for name in inputs} if in_batches else None
            traced = torch.export.export(flat, (), inputs, dynamic_shapes=shapes, strict=False)
            program: Any = torch.onnx.export(
                traced,
                dynamic_shapes=shapes,
                input_names=list(inputs),
                output_names=OUTPUTS,
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
        except RuntimeError as error:
            cause = str(error.__cause__ or error).strip().splitlines()[0]
            raise InputError(f"torch cannot export this model: {cause}") from error
    for node in program.model.graph:
        node.metadata_props.clear()  # They hold stack traces, with this machine's paths.
    program.model.metadata_props.update(
        {key: json.dumps(value) for key, value in _metadata(model, flat, prior).items()}
    )
    with atomic(path) as draft:
        program.save(draft, external_data=False)


def _flat(state: Any) -> Tensor:
    parts = (part for part in leaves(state) if math.prod(part.shape[1:]))
    return torch.cat([part[..., None].flatten(1).float() for part in parts], dim=1)


def _metadata(model: "Model", flat: FlatStep, prior: np.ndarray) -> dict[str, Any]:
    def thresholds(*, has_cues: bool) -> dict[float, float | None]:
        threshold = model.calibration.threshold
        return {rate: threshold(rate, prior, has_cues=has_cues).probability for rate in ERROR_RATES}

    numbers = {name.removeprefix(FEATURE): flat.cues.columns[name] for name in flat.features}
    return {
        "intentions": model.intentions,
        "actions": model.actions,
        "features": list(numbers),
        "categories": {name: list(own) for name, own in numbers.items() if own},
        "prior": prior.tolist(),
        "thresholds": thresholds(has_cues=True),
        "thresholds_without_cues": thresholds(has_cues=False),
        "state_width": sum(flat.widths),
        "simulated": model.simulated,
    }
