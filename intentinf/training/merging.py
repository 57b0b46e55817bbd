"""One network from those of all folds, so that a step costs a quarter as much."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial

import numpy as np
import torch

from intentinf.bayes.probability import of_label
from intentinf.data.sequences import Sequences
from intentinf.networks.interface import Network
from intentinf.recognition.sources.networks import Networks

_STEPS_PER_JOB = 3000


@torch.no_grad()
def merged(networks: Networks, sequences: Sequences) -> Networks:
    """Networks that began alike mostly end in one valley of the loss, and the mean of their weights
    then does nearly as well as that of their logits. Where it does not, the best one is kept."""
    chosen, random = [], np.random.default_rng(0)
    for number, folds in enumerate(networks.eval().jobs):
        is_own = (sequences.labels == number) | (len(networks.jobs) == 1)
        own, mean = sequences.take(random.permutation(np.flatnonzero(is_own))), _mean(folds)
        if mean.is_counted:
            mean.count(own)  # type: ignore[operator]
        elif len(folds) > 1:
            sample = own.take(own.actions.offsets[:-1] < _STEPS_PER_JOB)
            mean = max([mean, *folds], key=partial(_log_likelihood, networks, sample))
        chosen.append(mean)
    return networks.with_only(chosen)


def _mean(folds: Sequence[Network]) -> Network:
    mean = deepcopy(folds[0])
    for own, *others in zip(mean.parameters(), *(each.parameters() for each in folds), strict=True):
        own.copy_(torch.stack(others).mean(0))
    return mean


def _log_likelihood(networks: Networks, sample: Sequences, network: Network) -> float:
    n_served = networks.n_intentions // len(networks.jobs)
    evidence = Networks(networks.n_actions, n_served, networks.cues, [[network]]).read(sample)
    return of_label(evidence[:, 0], sample.labels[sample.actions.owners] % n_served).sum()
