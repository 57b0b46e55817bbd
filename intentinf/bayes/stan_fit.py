"""One run of a compiled Stan program, through CmdStanPy."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from intentinf.bayes.compilation import import_cmdstanpy
from intentinf.bayes.config import StanConfig
from intentinf.bayes.processes import workspace
from intentinf.errors import InputError, IntentinfError


class Fit(NamedTuple):
    share: np.ndarray  # in the shape that the program gives it, then by chain and draw
    divergences: int


def stan_data(evidence: Sequence[np.ndarray], alpha: float) -> dict[str, Any]:
    """The data block of stan_models/share.stan, for the posteriors of these L×N arrays."""
    stacked = np.concatenate(evidence)
    return {
        "P": len(evidence),
        "N": stacked.shape[1],
        "K": len(stacked),
        "L": [len(p) for p in evidence],
        # Next to a row's 1 such entries change no digit, and their products are slow subnormals.
        "p": np.where(stacked < 1e-200, 0, stacked).tolist(),
        "alpha": alpha,
    }


def fit(
    executable: Path, data: Mapping[str, Any], config: StanConfig, seed: int, thin: int = 1
) -> Fit:
    """Run the chains one after another, since the shards already fill the cores."""
    cmdstanpy = import_cmdstanpy()
    with workspace() as folder:
        (folder / "data.json").write_text(json.dumps(data))
        try:
            result = cmdstanpy.CmdStanModel(exe_file=executable).sample(
                folder / "data.json",
                chains=config.chains,
                parallel_chains=1,
                seed=seed,
                iter_warmup=config.warmup * thin,
                iter_sampling=config.draws * thin,
                thin=thin,
                adapt_delta=config.adapt_delta,
                output_dir=folder,
                sig_figs=6,
                refresh=10**9,
                show_progress=False,
                force_one_process_per_chain=True,
            )
            variables = result.stan_variables()
        except (RuntimeError, ValueError) as error:
            raise IntentinfError(_failure(str(error), folder)) from error
    if "share" not in variables or result.divergences is None:
        raise InputError("sampler.stan_file must sample, and output `array[P] vector[N] share`.")
    share = variables["share"].reshape(config.chains, config.draws, *variables["share"].shape[1:])
    return Fit(np.moveaxis(share, (0, 1), (-2, -1)), int(result.divergences.sum()))


def _failure(report: str, folder: Path) -> str:
    """Stan's own last words. CmdStanPy passes on only some of them."""
    found = re.search(r"retcodes=\[(.*?)\]", report)
    statuses = [int(status) for status in found[1].split(",")] if found else []
    if not any(statuses):
        return f"Stan left no usable output; is the disk of {folder.parent} full? ({report})"
    chain, status = next((chain, status) for chain, status in enumerate(statuses, 1) if status)
    if status < 0:
        return f"Stan was ended by signal {-status} (out of memory?); run the command again."
    console = "".join(
        log.read_text(errors="replace") for log in folder.glob(f"*stdout_{chain}.txt")
    )
    # CmdStan first echoes its arguments, the last of which is num_threads.
    lines = re.split(r"num_threads = .*", console)[-1].splitlines()
    distinct = list(dict.fromkeys(line.strip() for line in lines if line.strip()))
    return f"Stan failed with status {status}: {' '.join(distinct[-6:])}"
