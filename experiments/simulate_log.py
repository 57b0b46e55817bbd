"""Write a simulated log of any size, for scale tests.

    python -m experiments.simulate_log simulated.csv --intentions 100 --sequences 3000

All intentions share one Markov chain over the actions, and each favours a few actions of its own.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

CHANCE_OF_A_FAVOURITE = 0.25
N_FAVOURITES = 6
N_SUCCESSORS = 5


def simulate_log(
    n_sequences: int,
    n_intentions: int,
    n_actions: int = 200,
    mean_length: int = 40,
    n_users: int = 50,
    seed: int = 0,
) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    favourites = rng.integers(n_actions, size=(n_intentions, N_FAVOURITES))
    successors = rng.integers(n_actions, size=(n_actions, N_SUCCESSORS))
    intentions = np.arange(n_sequences) % n_intentions
    lengths = 1 + rng.poisson(mean_length - 1, n_sequences)
    actions = np.zeros((n_sequences, lengths.max()), dtype=np.int32)
    previous = rng.integers(n_actions, size=n_sequences)
    for step in range(lengths.max()):
        favourite = favourites[intentions, rng.integers(N_FAVOURITES, size=n_sequences)]
        successor = successors[previous, rng.integers(N_SUCCESSORS, size=n_sequences)]
        previous = np.where(rng.random(n_sequences) < CHANCE_OF_A_FAVOURITE, favourite, successor)
        actions[:, step] = previous
    owners, steps = np.nonzero(np.arange(lengths.max()) < lengths[:, None])
    return pd.DataFrame(
        {
            "sequence_id": _named("simulated", owners),
            "user": _named("user", rng.integers(n_users, size=n_sequences)[owners]),
            "intention": _named("intention", intentions[owners]),
            "step": steps,
            "action": _named("action", actions[owners, steps]),
        }
    )


def _named(stem: str, codes: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, [f"{stem}_{n:03}" for n in range(codes.max() + 1)])


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a simulated log as CSV.")
    parser.add_argument("path", type=Path)
    parser.add_argument("--sequences", type=int, default=3000)
    parser.add_argument("--intentions", type=int, default=100)
    parser.add_argument("--actions", type=int, default=200)
    parser.add_argument("--length", type=int, default=40, help="the mean number of actions")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    log = simulate_log(args.table, args.intentions, args.actions, args.length, seed=args.seed)
    log.to_csv(args.path, index=False)


if __name__ == "__main__":
    main()
