"""Whether the bound on decisions holds, over many simulated training sets.

Each set is fitted as a user's would be, so the same folds serve early stopping, the calibration and
the threshold. The true error is then measured on thousands of sequences by new people.
"""

import argparse
from functools import partial
from typing import NamedTuple

import numpy as np

import intentinf
from experiments.real_logs import on_all_cores, print_table
from intentinf.data.sequences import Sequences

RATES = (0.2, 0.1, 0.05)
N_ACTIONS, LENGTH, N_NEW = 8, 12, 3000


class World(NamedTuple):
    mix: tuple[float, ...]
    n_people: int
    n_each: int
    quirk: float = 0.0  # how much of a person's behaviour is their own, whatever they intend
    contrary: float = 0.0  # the part of the people who act as another intention would


WORLDS = {
    "200 people, 1 sequence each": World((1 / 3,) * 3, 200, 1),
    "The same, 800 people, 95% with one intention": World((0.95, 0.05), 800, 1),
    "12 people with habits of their own, 30 each": World((1 / 3,) * 3, 12, 30, quirk=0.25),
    "40 people, 10 each; 8% act as for another intention": World(
        (1 / 3,) * 3, 40, 10, contrary=0.08
    ),
    "12 people, 30 each; 8% act as for another intention": World(
        (1 / 3,) * 3, 12, 30, contrary=0.08
    ),
}


def simulate(world: World, chains: np.ndarray, random: np.random.Generator) -> Sequences:
    """`chains` is intention × previous action or start × action."""
    n = len(world.mix)
    person = np.repeat(np.arange(world.n_people), world.n_each)
    labels = random.choice(n, len(person), p=world.mix)
    acted = (labels + (random.random(world.n_people) < world.contrary)[person]) % n
    habits = random.dirichlet(np.full(N_ACTIONS, 0.3), world.n_people)[person]
    steps = [np.full(len(person), N_ACTIONS)]
    for _ in range(LENGTH):
        p = (1 - world.quirk) * chains[acted, steps[-1]] + world.quirk * habits
        steps.append((random.random((len(p), 1)) > p.cumsum(axis=1)[:, :-1]).sum(axis=1))
    rows = [
        {"sequence_id": str(index), "user": str(who), "split": "train", "intention": str(label)}
        for index, (who, label) in enumerate(zip(person, labels, strict=True))
    ]
    actions = np.array(steps[1:]).T.astype(str).tolist()
    return Sequences.from_lists("chains", actions, rows, tuple(map(str, range(n))), simulated=True)


def true_errors(world: World, network: str, seed: int) -> list[float]:
    """For each rate, the larger of the errors under the world's mix and an even one, or NaN."""
    random, n = np.random.default_rng(seed), len(world.mix)
    chains = random.dirichlet(np.full(N_ACTIONS, 0.8), (n, N_ACTIONS + 1))
    model = intentinf.fit(simulate(world, chains, random), model=network, seed=seed)
    new = simulate(world._replace(mix=(1 / n,) * n, n_people=N_NEW, n_each=1), chains, random)
    evidence, calibration, errors = model.evidence(new), model.calibration, []
    for rate in RATES:
        decided, _, chosen = calibration.first_decisions(evidence, calibration.prior, rate)
        truth = new.labels[decided]
        mixes = (None, np.array(world.mix)[truth]) if len(decided) else ()
        errors.append(max((np.average(chosen != truth, weights=w) for w in mixes), default=np.nan))
    return errors


def cells(errors: np.ndarray) -> list[str]:
    return [
        cell
        for rate, found in zip(RATES, errors.T, strict=True)
        for cell in (f"{np.isfinite(found).mean():.0%}", f"{(found > rate).mean():.0%}")
    ]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--model", default="lstm")
    arguments.add_argument("--sets", type=int, default=100)
    chosen = arguments.parse_args()
    seeds = range(chosen.sets)
    print_table(
        [
            "Simulated log",
            *(f"{what} at {rate:.0%}" for rate in RATES for what in ("Decides", "Exceeds")),
        ],
        (
            [name, *cells(np.array(on_all_cores(partial(true_errors, world, chosen.model), seeds)))]
            for name, world in WORLDS.items()
        ),
    )


if __name__ == "__main__":
    main()
