"""What a new log has that the model does not know."""

import numpy as np

from intentinf.data.corpus import Corpus
from intentinf.data.labels import caseless
from intentinf.data.wording import listed
from intentinf.errors import InputError
from intentinf.recognition.parts import Parts


def mismatches(parts: Parts, corpus: Corpus) -> list[str]:
    """Notes for the user. A log that shares nothing with the model is refused."""
    uses = np.bincount(corpus.actions.values, minlength=len(corpus.action_names))
    unseen = uses * ~parts.counts.is_known[parts.vocabulary.tokens(corpus.action_names)]
    commonest = np.argsort(-unseen, kind="stable")[: np.count_nonzero(unseen)]
    names = [corpus.action_names[code] for code in commonest]
    if unseen.sum() == uses.sum():
        raise InputError(
            f"The model knows none of the actions in {corpus.name}: it has {listed(names[:3])}, "
            f"and the model {listed(parts.vocabulary.names[:3])}. Choose the log and its "
            "action_column as for training."
        )
    notes = []
    if names:
        notes.append(
            f"{unseen.sum():,} of {uses.sum():,} actions were never seen in training, and favour "
            f"no intention: {listed(names)}."
        )
    known = set(map(caseless, parts.intentions))
    if others := [name for name in corpus.intentions if caseless(name) not in known]:
        notes.append(f"The model has no intention {listed(others)}, so those are not scored.")
    return notes
