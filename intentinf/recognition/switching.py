"""When intentions change and into what, as learnt from streams that were cut at their labels."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from intentinf.data.sequences import Sequences
from intentinf.recognition.cues import Cues

_PSEUDO_COUNTS = 2.0  # which pull rare successions towards the overall frequencies
_BETWEEN_LEVELS = 0.5  # the prior's scale, in log odds


class Switching(NamedTuple):
    """The log odds of a change at a step have a part for the pause before it, and one for the
    action before that. Both depend on the intention so far."""

    by_pause: np.ndarray  # levels × intentions; level 0 is for none
    by_action: np.ndarray  # actions × intentions
    successors: np.ndarray  # how much likelier than usual each intention is, after each

    @classmethod
    def of_pieces(cls, pieces: Sequences, cues: Cues) -> Self:
        """Their actions are encoded. Their ids are STREAM/NUMBER, in order."""
        labels, n_intentions = pieces.labels, len(pieces.intentions)
        follows = np.diff(pieces.streams) == 0
        pairs = np.zeros((n_intentions, n_intentions))
        np.add.at(pairs, (labels[:-1][follows], labels[1:][follows]), 1)
        usual = (1 + np.bincount(labels, minlength=n_intentions)) / (n_intentions + len(labels))
        chances = (pairs + _PSEUDO_COUNTS * usual) / (pairs.sum(1, keepdims=True) + _PSEUDO_COUNTS)
        return cls(*_log_odds(pieces, cues), chances / usual)

    def among(self, kept: np.ndarray) -> "Switching":
        """Of the intentions under this mask."""
        return Switching(
            self.by_pause[:, kept], self.by_action[:, kept], self.successors[np.ix_(kept, kept)]
        )

    def rates(self, pauses: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Streams × intentions: the chance of a change, after these actions."""
        return expit(self.by_pause[pauses] + self.by_action[actions])


def _log_odds(pieces: Sequences, cues: Cues) -> tuple[np.ndarray, np.ndarray]:
    """A logistic regression of whether the next step begins a piece."""
    from sklearn.linear_model import LogisticRegression

    tokens, uncut = pieces.actions, replace(pieces, steps=pieces.uncut_steps)
    pauses = np.roll(cues.timing_of(np.asarray(cues.encode(uncut).levels)), -1)
    is_last, labels = np.roll(tokens.positions == 0, -1), pieces.labels[tokens.owners]
    n_levels, n_intentions = max(1, cues.scales.ranks.shape[1]), len(pieces.intentions)
    # A level's part is the sum of those up to it, so that like pauses get like rates.
    up_to = _BETWEEN_LEVELS * np.tri(n_levels)
    up_to[:, 0] = 1
    # Each part is one that all intentions have, plus each one's own.
    of_intention = sparse.hstack([np.ones((n_intentions, 1)), sparse.eye_array(n_intentions)])
    bases = [
        sparse.kron(basis, of_intention, format="csr")
        for basis in (up_to, sparse.eye_array(len(pieces.action_names)))
    ]
    rows = [
        basis[codes * n_intentions + labels]
        for basis, codes in zip(bases, (pauses, tokens.values), strict=True)
    ]
    fitted = LogisticRegression(max_iter=500).fit(sparse.hstack(rows), is_last)
    by_pause, by_action = (
        (basis @ weights).reshape(-1, n_intentions)
        for basis, weights in zip(
            bases, np.split(fitted.coef_[0], [bases[0].shape[1]]), strict=True
        )
    )
    by_pause[0] = np.bincount(pauses, minlength=n_levels) @ by_pause / len(pauses)
    return fitted.intercept_ + by_pause, by_action
