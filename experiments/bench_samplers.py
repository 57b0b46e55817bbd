"""Both samplers against general ones, on simulated evidence and on any that you name.

python -m experiments.bench_samplers [--evidence DIR/evidence.npz ...]
python -m experiments.bench_samplers --scale
"""

import argparse
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import torch
from scipy.special import softmax

from experiments import sampler_peers as peers
from experiments.sampler_peers import Speed
from intentinf import infer
from intentinf.bayes.config import TEN_FRACTIONS, FilterConfig, StanConfig
from intentinf.bayes.evidence_file import load_evidence
from intentinf.bayes.sampler import distinct_prefixes
from intentinf.data.ragged import Ragged, prefix_lengths

N_ACTIONS = 79
# (N, L): the sequences for the filter and for Stan, a few seconds' worth each.
SHAPES = {(3, 40): (8000, 24), (7, 30): (2000, 16), (24, 15): (1500, 6), (7, 300): (600, 6)}
GPU_POSTERIORS = 2000
ON_CPU = FilterConfig(device="cpu")
REFERENCE = FilterConfig(device="cpu", tolerance=0.002, max_particles=2**19)
NOT_MEASURED = "not measured"


class Case(NamedTuple):
    name: str
    evidence: list[np.ndarray]
    for_stan: int


def simulate(rng, n, length):
    """Networks that partly agree (L×N×M), and the actions of someone who follows one of them."""
    logits = 1.5 * rng.normal(size=(length, 1, N_ACTIONS))
    predictions = softmax(logits + 1.2 * rng.normal(size=(length, n, N_ACTIONS)), axis=2)
    return predictions, rng.multinomial(1, predictions[:, rng.integers(n)]).argmax(axis=1)


def simulated_evidence(n, length, count):
    rng = np.random.default_rng([n, length])
    sequences = (simulate(rng, n, length) for _ in range(count))
    return [predictions[range(length), :, actions] for predictions, actions in sequences]


def prefixes_of(evidence):
    p = Ragged.from_sequences(evidence)
    return distinct_prefixes(p, prefix_lengths(p.lengths, TEN_FRACTIONS))[0]


def ours(evidence, sampler):
    """Through the public interface, so with checks, files, diagnostics and intervals."""
    start = time.perf_counter()
    posteriors = infer(evidence, sampler=sampler)
    seconds = (time.perf_counter() - start) / len(prefixes_of(evidence))
    return Speed(seconds, posteriors.ess_bulk.mean()), posteriors


def errors(posteriors, reference):
    """Root mean square, in thousandths of a share."""
    names = ("share_mean", "share_q05", "share_q95")
    count = len(reference.share_mean)
    gaps = [getattr(posteriors, name)[:count] - getattr(reference, name) for name in names]
    return " / ".join(f"{1000 * np.sqrt(np.mean(gap**2)):.2f}" for gap in gaps)


def typical_batches(evidence, size):
    """Prefixes of the shorter half's mean length, and of the longer's.

    A peer compiles anew for each length, and padding them all to the longest would be unfair to it.
    """
    for half in np.array_split(np.sort(prefixes_of(evidence).n_observed), 2):
        length = round(half.mean())
        long_enough = [p[:length] for p in evidence if len(p) >= length]
        yield np.array([long_enough[index % len(long_enough)] for index in range(size)])


def peer(sample, evidence, size):
    return Speed(*np.mean([sample(batch) for batch in typical_batches(evidence, size)], axis=0))


def ms(speed):
    return f"{1000 * speed.seconds:.3g}"


def ess_rate(speed):
    return speed.ess / speed.seconds


def gpu_row(case):
    if not (torch.cuda.is_available() and peers.has_gpu()):
        return [case.name, NOT_MEASURED, NOT_MEASURED, NOT_MEASURED]
    on_gpu = FilterConfig(device="cuda")
    ours(case.evidence[:10], on_gpu)
    filtered, _ = ours(case.evidence, on_gpu)
    numpyro = peer(lambda batch: peers.numpyro_nuts(batch, "gpu"), case.evidence, GPU_POSTERIORS)
    return [case.name, ms(filtered), ms(numpyro), f"{numpyro.seconds / filtered.seconds:.0f}×"]


def cpu_rows(case):
    """A row of the filter's table and one of Stan's, and Stan's speed."""
    # NumPyro is fastest when its batch stays in cache.
    batch = 32 if np.mean([p.size for p in case.evidence]) < 300 else 8
    numpyro = peer(peers.numpyro_nuts, case.evidence, batch)
    nutpie = peer(peers.nutpie_nuts, case.evidence, 4)
    ours(case.evidence, ON_CPU)  # The first run starts the workers.
    filtered, by_filter = ours(case.evidence, ON_CPU)
    stan, by_stan = ours(case.evidence[: case.for_stan], StanConfig())
    reference = infer(case.evidence[: case.for_stan], sampler=REFERENCE, seed=1)

    speed_up = min(numpyro.seconds, nutpie.seconds) / filtered.seconds
    filter_row = [case.name, ms(filtered), ms(numpyro), ms(nutpie), f"{speed_up:.0f}×"]
    filter_row += [errors(by_filter, reference), errors(by_stan, reference)]
    rates = [ess_rate(speed) for speed in (stan, numpyro, nutpie)]
    stan_row = [case.name, ms(stan), *(f"{rate:,.0f}" for rate in rates)]
    return filter_row, [*stan_row, f"{rates[0] / max(rates[1:]):.1f}×"], stan


def paper_row(stan):
    rng = np.random.default_rng(0)
    lengths = np.tile(prefix_lengths(np.array([40]), TEN_FRACTIONS)[0], 2)
    paper = peers.paper_formula([simulate(rng, 3, length) for length in lengths])
    return [
        f"{ess_rate(stan):,.0f}",
        f"{ess_rate(paper):,.0f}",
        f"{ess_rate(stan) / ess_rate(paper):.0f}×",
    ]


def print_table(title, header, rows):
    lines = [header.split("|"), ["---"] * len(header.split("|")), *rows]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def compare(files):
    cases = [
        Case(f"simulated, N={n}, L={length}", simulated_evidence(n, length, count), for_stan)
        for (n, length), (count, for_stan) in SHAPES.items()
    ]
    for file in files:
        evidence = [np.exp(log_p) for log_p in load_evidence(file).log_p]
        order = np.random.default_rng(0).permutation(len(evidence))
        name = f"{file.parent.name}/{file.name}, N={evidence[0].shape[1]}"
        cases.append(Case(name, [evidence[index] for index in order], 16))
    ours(cases[0].evidence[:10], StanConfig())  # Compiles, and imports ArviZ in the workers.
    filter_rows, stan_rows, stan_speeds = zip(*map(cpu_rows, cases), strict=True)
    print_table(
        f"sampler=filter, {peers.CORES} cores: ms a posterior, errors (mean / 5% / 95%) ×1000",
        "Evidence|Filter|NumPyro|nutpie|Speed-up|Filter's errors|Stan's errors",
        filter_rows,
    )
    print_table(
        f"sampler=stan on {peers.CORES} cores: bulk ESS a second",
        "Evidence|ms a posterior|Stan|NumPyro|nutpie|Ratio",
        stan_rows,
    )
    print_table(
        f"sampler=stan against the paper's formula at N=3, M={N_ACTIONS}: bulk ESS a second",
        "Stan|Full tensor, a fit per posterior|Ratio",
        [paper_row(stan_speeds[0])],
    )
    header = "Evidence|Filter|NumPyro|Speed-up"
    print_table("sampler=filter on a GPU: ms a posterior", header, list(map(gpu_row, cases)))


def scale():
    """Time and peak memory, of this process and its workers together."""
    peak = 0

    def watch():
        nonlocal peak
        while True:
            with suppress(psutil.Error):
                family = [psutil.Process(), *psutil.Process().children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    rows = []
    for n, length, count in [(3, 40, 10**4), (3, 40, 10**5), (7, 30, 10**4), (7, 30, 10**5)]:
        evidence = simulated_evidence(n, length, count)
        start, peak = time.perf_counter(), 0
        infer(evidence, sampler=ON_CPU)
        seconds = time.perf_counter() - start
        rows.append([f"N={n}, L={length}", f"{count:,}", f"{seconds:.1f}", f"{peak / 1e9:.2f}"])
    print_table("sampler=filter at ten fractions", "Simulated|Sequences|Seconds|Peak GB", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evidence", type=Path, nargs="+", action="extend", default=[])
    parser.add_argument("--scale", action="store_true", help="time 100,000 sequences instead")
    arguments = parser.parse_args()
    os.environ["JAX_NUM_CPU_DEVICES"] = str(peers.CORES)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # torch needs the GPU too
    if arguments.scale:
        scale()
    else:
        compare(arguments.evidence)
