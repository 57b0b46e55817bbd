"""Simulated logs from Markov chains, whose true probabilities are known."""

from dataclasses import replace

import numpy as np
import pandas as pd

from intentinf.data.sequences import Sequences, Vocabulary
from intentinf.recognition.cues import Cues

ACTIONS = ("boil", "cut", "mix", "pour", "stir", "wash")
INTENTIONS = ("cake", "soup", "tea")
# [intention, previous action or start, action]
CHAINS = np.random.default_rng(1).dirichlet(np.full(6, 0.7), size=(3, 7))


def walk(intention, length, random):
    tokens = [len(ACTIONS)]
    for _ in range(length):
        tokens.append(random.choice(len(ACTIONS), p=CHAINS[intention, tokens[-1]]))
    return [ACTIONS[token] for token in tokens[1:]]


def simulate(n_train, n_test, seed=0):
    random = np.random.default_rng(seed)
    numbers = range(n_train + n_test)
    rows = [
        {
            "sequence_id": f"s{number}",
            "user": f"u{number // 6}",
            "split": "train" if number < n_train else "test",
            "intention": INTENTIONS[number % 3],
        }
        for number in numbers
    ]
    actions = [walk(number % 3, random.integers(1, 16), random) for number in numbers]
    return Sequences.from_lists("chains", actions, rows, INTENTIONS, simulated=True)


def rich_log(n_sequences, seed=0):
    """With times and features. Soup pauses before it pours, tea dwells, and cake uses the bowl."""
    sequences, random = simulate(n_sequences, 0, seed), np.random.default_rng([seed, 1])
    log = sequences.table.iloc[sequences.actions.owners].drop(columns="split")
    log = log.reset_index(drop=True).assign(action=sequences.steps["action"].astype(str))
    cake, soup, tea = (log["intention"] == name for name in INTENTIONS)
    pauses = np.exp(random.normal(2.5 * (soup & (log["action"] == "pour")), 0.5)).round(2)
    dwell = np.exp(0.8 * tea + 0.5 * random.standard_t(2, len(log)).clip(-60, 60))
    in_bowl = random.random(len(log)) < np.where(cake, 0.5, 0.2)
    return log.assign(
        timestamp=1.7e9 + pauses.cumsum(),
        dwell=dwell.mask(random.random(len(log)) < 0.2),
        target=np.where(in_bowl, "bowl", random.choice(["pan", "cup", ""], len(log))),
    )


def recognised(log, seed=0):
    """As a calibrated recogniser would see it that is right about two times in three."""
    truth = np.eye(len(ACTIONS))[pd.Index(ACTIONS).get_indexer(log["action"])]
    signal = 1.7 * truth + np.random.default_rng(seed).normal(size=truth.shape)
    odds = np.exp(1.7 * signal) * truth.mean(axis=0)
    chances = pd.DataFrame(odds / odds.sum(axis=1, keepdims=True), columns=ACTIONS)
    return log[["sequence_id", "user", "intention"]].join(chances.add_prefix("p:"))


def encoded(tokens, n_actions, labels=None, cues=None, **columns):
    """Sequences of these tokens, as sources read them, and their cues."""
    labels = np.zeros(len(tokens), dtype=int) if labels is None else labels
    rows = [{"sequence_id": str(n), "intention": str(label)} for n, label in enumerate(labels)]
    intentions = tuple(map(str, range(max(labels) + 1)))
    named = Sequences.from_lists(
        "tokens", [list(map(str, own)) for own in tokens], rows, intentions
    )
    named = replace(named, steps=named.steps.assign(**columns))
    vocabulary = Vocabulary(tuple(map(str, range(n_actions))), True, np.ones(n_actions) / n_actions)
    cues = cues or Cues.of_training(named)
    return cues.encode(vocabulary.encode(named)), cues


def true_evidence(sequences):
    tokens = sequences.actions
    return tokens.like(np.log(CHAINS[:, tokens.lagged(1, fill=len(ACTIONS)), tokens.values].T))


def unlabelled(*sequences):
    rows = [{"sequence_id": str(number), "split": "test"} for number in range(len(sequences))]
    return Sequences.from_lists("new", sequences, rows, ())


def names(sequences, sequence):
    return [sequences.action_names[code] for code in sequences.actions[sequence]]
