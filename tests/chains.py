"""Simulated logs from Markov chains, whose true probabilities are known."""

import numpy as np

from intentinf.data.sequences import Sequences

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


def true_evidence(sequences):
    tokens = sequences.actions
    return tokens.like(np.log(CHAINS[:, tokens.lagged(1, fill=len(ACTIONS)), tokens.values].T))


def unlabelled(*sequences):
    rows = [{"sequence_id": str(number), "split": "test"} for number in range(len(sequences))]
    return Sequences.from_lists("new", sequences, rows, ())


def names(sequences, sequence):
    return [sequences.action_names[code] for code in sequences.actions[sequence]]
