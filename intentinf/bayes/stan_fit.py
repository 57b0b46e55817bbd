"""One run of a compiled Stan program."""

import json
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from intentinf.bayes.config import StanConfig
from intentinf.bayes.processes import run, unwinding_on_sigterm
from intentinf.errors import InputError, IntentinfError


class Fit(NamedTuple):
    share: np.ndarray  # by posterior, intention, chain and draw
    divergences: int


def fit(
    executable: Path,
    evidence: Sequence[np.ndarray],
    alpha: float,
    config: StanConfig,
    seed: int,
    thin: int = 1,
) -> Fit:
    """Sample the posteriors of these L×N arrays together."""
    stacked = np.concatenate(evidence)
    n_steps, n_intentions = stacked.shape
    data = {
        "P": len(evidence),
        "N": n_intentions,
        "K": n_steps,
        "L": [len(p) for p in evidence],
        # Stan's JSON reader refuses the smallest doubles, which next to a 1 are nothing anyway.
        "p": np.where(stacked < 1e-300, 0, stacked).tolist(),
        "alpha": alpha,
    }
    columns = [f"share.{j + 1}.{i + 1}" for j, i in np.ndindex(len(evidence), n_intentions)]
    table = run_chains(executable, data, ["divergent__", *columns], config, seed, thin)
    share = table[1:].reshape(len(evidence), n_intentions, config.chains, config.draws)
    return Fit(share, int(table[0].sum()))


def run_chains(
    executable: Path,
    data: Mapping[str, Any],
    columns: Sequence[str],
    config: StanConfig,
    seed: int,
    thin: int = 1,
) -> np.ndarray:
    """These columns of Stan's output, by column, chain and draw."""
    arguments = f"""
        sample num_warmup={config.warmup * thin} num_samples={config.draws * thin} thin={thin}
        adapt delta={config.adapt_delta} data file=data.json random seed={seed}
        output file=draws.csv refresh=0 sig_figs=7
    """.split()
    chains = []
    with unwinding_on_sigterm(), TemporaryDirectory(prefix="intentinf-stan-") as name:
        folder = Path(name)
        (folder / "data.json").write_text(json.dumps(data))
        for chain in range(1, config.chains + 1):
            status, output = run([executable, f"id={chain}", *arguments], cwd=folder)
            if status:
                raise IntentinfError(_failure(status, output))
            chains.append(_read(folder / "draws.csv", columns, config.draws))
    return np.stack(chains, axis=1)


def _read(path: Path, columns: Sequence[str], n_draws: int) -> np.ndarray:
    """These columns, by column and draw."""
    header, *lines = [line for line in path.read_text().splitlines() if line[:1] != "#"] or [""]
    places = {name: place for place, name in enumerate(header.split(","))}
    if len(lines) != n_draws or lines[-1].count(",") != header.count(","):
        raise IntentinfError(f"Stan's output is cut short; is the disk of {path.parent} full?")
    if not all(column in places for column in columns):
        raise InputError("sampler.stan_file must output `array[P] vector[N] share`.")
    return np.loadtxt(lines, delimiter=",", usecols=[places[name] for name in columns]).T


def _failure(status: int, output: str) -> str:
    if status < 0:
        return (
            f"Stan was killed ({signal.strsignal(-status)}), perhaps for lack of memory; "
            "run the command again to go on."
        )
    # CmdStan first echoes its arguments, the last of which is num_threads.
    message = output.rpartition("num_threads = 1 (Default)")[2]
    lines = dict.fromkeys(line.strip() for line in message.splitlines() if line.strip())
    return f"Stan failed with status {status}: {' '.join(list(lines)[-6:])}"
