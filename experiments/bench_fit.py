"""All of `intentinf.fit` on each log, now and in release 0.1.0, which reads the actions alone."""

from experiments.earlier import FIRST_RELEASE, at_revision
from experiments.real_logs import READING, parser, print_table


def seconds_to_fit(logs: list) -> list:
    import time

    import pandas as pd
    import torch._dynamo  # noqa: F401  (the optimiser's late import)

    from intentinf import fit

    taken = []
    for path, reading in logs:
        log, started = pd.read_csv(path), time.perf_counter()
        fit(log, **reading)
        taken.append(time.perf_counter() - started)
    return taken


def main() -> None:
    paths = {
        path.name.partition(".")[0]: str(path) for path in parser(__doc__, "*").parse_args().logs
    }
    now = at_revision(None, seconds_to_fit, [(paths[n], READING.get(n, {})) for n in paths])
    then = at_revision(FIRST_RELEASE, seconds_to_fit, [(path, {}) for path in paths.values()])
    rows = [*zip(paths, now, then, strict=True), ("Total", sum(now), sum(then))]
    print_table(
        ["Seconds", "Now", "Release 0.1.0"],
        ([name, f"{ours:.1f}", f"{earlier:.1f}"] for name, ours, earlier in rows),
    )


if __name__ == "__main__":
    main()
