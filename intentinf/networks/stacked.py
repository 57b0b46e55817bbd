"""Many LSTMs advanced by one action at once.

A call into torch per network would cost ten times its arithmetic, and a live model has dozens.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from intentinf.networks.recurrent import LSTM

State = list[tuple[np.ndarray, np.ndarray]]  # each layer's hidden and cell values


class StackedLSTM:
    def __init__(self, networks: Sequence[LSTM]) -> None:
        states = [network.state_dict() for network in networks]

        def stacked(name: str) -> np.ndarray:
            return np.stack([state[name].numpy() for state in states])

        def affine(weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return np.ascontiguousarray(weight.transpose(0, 2, 1)), bias[:, None]

        self._embedding = stacked("embedding.weight")[:, :, None]
        self._layers = [
            affine(
                np.dstack([stacked(f"recurrence.weight_{part}_l{layer}") for part in ("ih", "hh")]),
                stacked(f"recurrence.bias_ih_l{layer}") + stacked(f"recurrence.bias_hh_l{layer}"),
            )
            for layer in range(networks[0].recurrence.num_layers)
        ]
        self._hidden = affine(stacked("hidden.weight"), stacked("hidden.bias"))
        self._output = affine(stacked("output.weight"), stacked("output.bias"))

    def step(self, state: State | None, action: int) -> tuple[np.ndarray, State]:
        """Networks × n_actions logits, and the next state."""
        values = self._embedding[:, action]
        state = state or [(np.zeros_like(values), np.zeros_like(values))] * len(self._layers)
        new_state = []
        for (weight, bias), (hidden, cell) in zip(self._layers, state, strict=True):
            gates = np.concatenate([values, hidden], axis=2) @ weight + bias
            let_in, keep, candidate, let_out = gates.reshape(len(gates), 4, 1, -1).swapaxes(0, 1)
            cell = expit(keep) * cell + expit(let_in) * np.tanh(candidate)
            values = expit(let_out) * np.tanh(cell)
            new_state.append((values, cell))
        values = np.maximum(values @ self._hidden[0] + self._hidden[1], 0)
        return (values @ self._output[0] + self._output[1])[:, 0], new_state
