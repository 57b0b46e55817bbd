"""What the page's sequence explorer shows: beliefs step by step, and the reasons for them."""

from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from intentinf.bayes.probability import surprise
from intentinf.data.sequences import Sequences
from intentinf.evaluation.scores import credit, leaders
from intentinf.reporting.cards import confusions
from intentinf.reporting.results import Results
from intentinf.reporting.shares import strongest_rival
from intentinf.reporting.style import short

if TYPE_CHECKING:
    from intentinf.recognition.model import Model

# Together these keep the explorer's data below about 4 MB.
MOST_SEQUENCES = 300
MOST_STEPS = 150
MOST_LINES = 5
_PER_MISTAKE = 10
_MOST_CUES, _FELT = 2, 0.1  # at one step, and nats
_VISIBLE = 0.02
_LARGEST_WEIGHT = 20.0  # nats; stands in for an intention being ruled out


def explorer_data(results: Results) -> dict[str, Any]:
    """`sequences` are each told against their main rival, and `others` against the rival of one of
    the commonest mistakes."""
    evidence, stories = results.evidence, _Stories(results)
    pairs = [(int(index), stories.rival(index)) for index in stories.order[:MOST_SEQUENCES]]
    others = []
    for one in confusions(results.metrics) if results.metrics["n_scored"] else []:
        truth, answer = map(evidence.intentions.index, (one.truth, one.answer))
        mistaken = ((int(index), answer) for index in stories.taken_for(truth, answer))
        others += [pair for pair in islice(mistaken, _PER_MISTAKE) if pair not in pairs]
    shown = np.array([index for index, _ in pairs + others])
    cues = _Cues(*results.explained, shown) if results.explained else None
    told = [stories.tell(*pair, cues, number) for number, pair in enumerate(pairs + others)]
    return {
        "intentions": evidence.intentions,
        "actions": list(stories.names),
        "sequences": told[: len(pairs)],
        "others": told[len(pairs) :],
    }


class _Stories:
    def __init__(self, results: Results) -> None:
        self.results, self.names = results, dict[str, int]()
        self.beliefs = beliefs = results.evidence.probability(results.posteriors.prior)
        self.labelled, last = results.labels >= 0, beliefs.offsets[1:] - 1
        # An unlabelled sequence is judged against its own final answer.
        self.focus = np.where(self.labelled, results.labels, beliefs.values[last].argmax(axis=1))
        self.astray = beliefs.like(credit(beliefs.values, self.focus[beliefs.owners]) < 1)
        self.wrong = self.labelled & self.astray.values[last]
        ever_wrong = self.labelled & (np.bincount(beliefs.owners, self.astray.values) > 0)
        doubt = np.bincount(beliefs.owners, surprise(beliefs.values, self.focus[beliefs.owners]))
        self.order = np.lexsort((-doubt / beliefs.lengths, ~ever_wrong, ~self.wrong))
        self.precedents = (
            None if results.sequences is None else _Precedents(results.sequences, results)
        )

    def rival(self, index: int) -> int:
        mistaken = np.flatnonzero(self.astray[index])
        contested = [-1] if self.wrong[index] else mistaken if len(mistaken) else slice(None)
        against = self.beliefs[index][contested].sum(axis=0)
        return int(strongest_rival(against[None], self.focus[[index]])[0])

    def taken_for(self, truth: int, answer: int) -> np.ndarray:
        own = self.order[self.results.labels[self.order] == truth]
        return own[leaders(self.results.posteriors.probability[own])[..., answer].any(axis=1)]

    def tell(self, index: int, rival: int, cues: "_Cues | None", number: int) -> dict[str, Any]:
        evidence, belief = self.results.evidence, self.beliefs[index]
        pair, peaks, ahead = [int(self.focus[index]), rival], belief.max(axis=0), leaders(belief)
        contenders = np.argsort(-peaks)[: np.count_nonzero(peaks >= _VISIBLE)]
        winner = int(strongest_rival(belief[-1:], self.focus[[index]])[0])
        lines = list(
            dict.fromkeys([*pair, *[winner] * int(self.wrong[index]), *contenders.tolist()])
        )
        weights = _weights(self.results, index, pair)
        steps, row = _telling_steps(weights), evidence.table.iloc[index]
        lines = lines[:MOST_LINES]
        entry = {
            "id": row["sequence_id"],
            "user": row["user"],
            "split": row["split"],
            "labelled": bool(self.labelled[index]),
            "wrong": bool(self.wrong[index]),
            "winner": lines.index(winner) if self.wrong[index] else 0,
            "tied": bool(0 < ahead[-1, pair[0]] < 1),
            "leadsFrom": int(np.flatnonzero(self.astray[index]).max(initial=-1)) + 2,
            "rivalLeadsUntil": int(np.flatnonzero(ahead[:, rival]).max(initial=-1)) + 1,
            "lines": lines,
            "steps": (steps + 1).tolist(),
            "permille": np.rint(1000 * belief[steps][:, lines].T).astype(int).tolist(),
            "weights": weights[steps].round(2).tolist(),
        }
        if evidence.actions is not None and evidence.action_names:
            actions = evidence.actions[index]
            entry["actions"] = [self._number(evidence.action_names[a]) for a in actions[steps]]
            if self.precedents and self.precedents.sizes[pair].all():
                entry["training"] = self.precedents.of(actions, steps, pair)
        if cues is not None and (parts := cues.of(number, steps, pair)):
            entry["cues"] = [[(self._number(text), pull) for text, pull in step] for step in parts]
        return entry

    def _number(self, text: str) -> int:
        return self.names.setdefault(short(text, 100), len(self.names))


def _weights(results: Results, index: int, pair: list[int]) -> np.ndarray:
    """How far each step moved the log odds of the pair's first intention against its second."""
    totals = results.evidence.moves[index][:, pair].cumsum(axis=0)
    with np.errstate(invalid="ignore"):  # once one of the two is ruled out, nothing moves
        moves = np.diff(totals[:, 0] - totals[:, 1], prepend=0).astype(float)
    return np.nan_to_num(moves).clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT)


def _telling_steps(weights: np.ndarray) -> np.ndarray:
    """All the steps or, of a long sequence, its ends and those that weighed most."""
    size = np.abs(weights)
    size[[0, -1]] = np.inf
    return np.sort(np.argsort(-size, kind="stable")[:MOST_STEPS])


class _Cues:
    """The parts of each step's pull that came from its timing and features."""

    def __init__(self, model: "Model", sequences: Sequences, shown: np.ndarray) -> None:
        self._cues, self._sequences = model.sources.cues, sequences.take(shown)
        self._read = model.moves_by_cue(self._sequences) if self._cues.each else None

    def of(self, number: int, steps: np.ndarray, pair: list[int]) -> list[list[tuple[str, float]]]:
        if self._read is None:
            return []
        moves, levels = (part[number][steps] for part in self._read)
        pulls, found = (moves[..., pair[0]] - moves[..., pair[1]]).round(2), []
        for code, pull, own in zip(
            self._sequences.actions[number][steps], pulls, levels, strict=True
        ):
            action = self._sequences.action_names[code]
            phrases = self._cues.phrases(own.tolist(), action)
            strongest = np.argsort(-np.abs(pull), kind="stable")[:_MOST_CUES]
            told = (cue for cue in strongest if abs(pull[cue]) >= _FELT and phrases[cue] != action)
            found.append([(phrases[cue], pull[cue].item()) for cue in told])
        return found


class _Precedents:
    """What the training sequences of each intention did, in the evidence's own indices."""

    def __init__(self, sequences: Sequences, results: Results) -> None:
        evidence = results.evidence
        training = sequences.take(sequences.is_training)
        labels = pd.Index(evidence.intentions).get_indexer(pd.Index(training.table["intention"]))
        known = pd.Index(evidence.action_names).get_indexer(pd.Index(training.action_names))
        actions = training.actions.like(known[training.actions.values])
        self._actions = [actions.take(labels == i) for i in range(len(evidence.intentions))]
        self.sizes = np.array([len(sequences) for sequences in self._actions])
        self._containing = [
            pd.DataFrame({"sequence": own.owners, "action": own.values})
            .drop_duplicates()["action"]
            .value_counts()
            for own in self._actions
        ]

    def of(self, actions: np.ndarray, steps: np.ndarray, pair: list[int]) -> list[dict[str, Any]]:
        return [
            {
                "size": int(self.sizes[i]),
                "containing": self._containing[i].reindex(actions[steps], fill_value=0).tolist(),
                "sameStart": self._same_start(actions, i)[steps].tolist(),
            }
            for i in pair
        ]

    def _same_start(self, actions: np.ndarray, intention: int) -> np.ndarray:
        """For each prefix, how many of the intention's training sequences begin with it."""
        own = self._actions[intention]
        alike, counts = np.arange(len(own)), np.zeros(len(actions), dtype=int)
        for step, action in enumerate(actions):
            alike = alike[own.lengths[alike] > step]
            alike = alike[own.values[own.offsets[alike] + step] == action]
            if not len(alike):
                break
            counts[step] = len(alike)
        return counts
