"""One network from those of all folds, so that a step costs a quarter as much."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from intentinf.bayes.probability import of_label
from intentinf.data.sequences import Sequences
from intentinf.devices import seeded
from intentinf.networks.interface import Network
from intentinf.recognition.sources.networks import Networks, new_network

_STEPS_PER_JOB = 3000


@torch.no_grad()
def merged(networks: Networks, sequences: Sequences, description: Mapping[str, Any]) -> Networks:
    """Networks that began alike mostly end in one valley of the loss, and the mean of their weights
    then does nearly as well as that of their logits. Where it does not, the best one is kept."""
    chosen, random = [], np.random.default_rng(0)
    for number, folds in enumerate(networks.eval().jobs):
        is_own = (sequences.labels == number) | (len(networks.jobs) == 1)
        own = sequences.take(random.permutation(np.flatnonzero(is_own)))
        with seeded(0):
            mean = new_network(
                description, networks.n_actions, networks.n_intentions, networks.cues
            )
        if mean.is_counted:
            mean.count(own)  # type: ignore[operator]
        else:
            mean.eval().load_state_dict(_mean_weights(folds))
            sample = own.take(own.actions.offsets[:-1] < _STEPS_PER_JOB)
            mean = max([mean, *folds], key=partial(_log_likelihood, networks, sample))
        chosen.append(mean)
    return networks.with_only(chosen)


def _mean_weights(folds: Sequence[Network]) -> dict[str, Any]:
    states = [network.state_dict() for network in folds]
    return states[0] | {
        name: torch.stack([state[name] for state in states]).mean(0)
        for name, first in states[0].items()
        if isinstance(first, torch.Tensor) and first.is_floating_point()
    }


def _log_likelihood(networks: Networks, sample: Sequences, network: Network) -> float:
    n_served = networks.n_intentions // len(networks.jobs)
    evidence = Networks(networks.n_actions, n_served, networks.cues, [[network]]).read(sample)
    return of_label(evidence[:, 0], sample.labels[sample.actions.owners] % n_served).sum()
