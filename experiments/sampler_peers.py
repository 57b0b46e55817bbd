"""Other ways to sample the share, for bench_samplers.py. Needs the `bench` extra.

Each draws 4 chains of 1,000 on all cores, from the model as the paper states it. The clock covers
sampling alone: no compilation, no diagnostics, no intervals.
"""

import logging
import math
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np

from intentinf.bayes.config import StanConfig
from intentinf.bayes.stan.diagnostics import diagnose, import_arviz
from intentinf.bayes.stan.nuts import fit
from intentinf.bayes.stan.toolchain import compiled

CHAINS, WARMUP, DRAWS = 4, 1000, 1000
CORES = joblib.cpu_count()


class Speed(NamedTuple):
    seconds: float  # for one posterior
    ess: float  # bulk, the mean over intentions


def _speed(seconds, draws):
    """`draws` is by posterior, intention, chain and draw."""
    some = np.asarray(draws[:: max(1, len(draws) // 8)], dtype=np.float64)
    ess = diagnose(some.reshape(-1, CHAINS, DRAWS)).ess_bulk.mean()
    return Speed(seconds / len(draws), float(ess))


def has_gpu():
    import jax

    return jax.default_backend() == "gpu"


def numpyro_nuts(evidence, platform="cpu"):
    """NUTS in float32 under vmap over posteriors (B×L×N) and chains, and pmap over devices."""
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro.infer import MCMC, NUTS

    def model(p):
        share = numpyro.sample("share", numpyro.distributions.Dirichlet(jnp.ones(p.shape[1])))
        numpyro.factor("steps", jnp.log(p @ share).sum())

    def chain(key, p):
        mcmc = MCMC(NUTS(model), num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key, p)
        return mcmc.get_samples()["share"].T

    devices = jax.devices(platform)[: CORES if platform == "cpu" else 1]
    stacked = np.repeat(evidence / evidence.max(axis=2, keepdims=True), CHAINS, axis=0)
    stacked = np.where(stacked < 1e-20, 0, stacked).astype(np.float32)
    devices = devices[: math.gcd(len(devices), len(stacked))]
    keys = np.asarray(jax.random.split(jax.random.PRNGKey(0), len(stacked)))
    arguments = [np.stack(np.split(array, len(devices))) for array in (keys, stacked)]
    run = jax.pmap(jax.vmap(chain), devices=devices).lower(*arguments).compile()
    start = time.perf_counter()
    draws = np.asarray(run(*arguments))
    seconds = time.perf_counter() - start
    return _speed(seconds, draws.reshape(len(evidence), CHAINS, -1, DRAWS).swapaxes(1, 2))


@cache
def _pymc_model(n_intentions):
    import_arviz()
    logging.getLogger("pytensor").setLevel(logging.ERROR)
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        p = pm.Data("p", np.ones((2, n_intentions)))
        share = pm.Dirichlet("share", np.ones(n_intentions))
        pm.Potential("steps", pm.math.log(p @ share).sum())
    # Numba does the arithmetic, so PyTensor's own lack of a BLAS costs nothing.
    warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
    return nutpie.compile_pymc_model(model)


def nutpie_nuts(evidence):
    """One compiled model, with nutpie's own shorter warm-up, and its raw trace left unconverted."""
    model = _pymc_model(evidence.shape[2])
    import nutpie

    def sample(p, **options):
        settings = {"draws": DRAWS, "chains": CHAINS, "seed": 0, "save_warmup": False}
        return nutpie.sample(model.with_data(p=p), progress_bar=False, **settings, **options)

    draws = sample(evidence[0]).posterior["share"].to_numpy()
    start = time.perf_counter()
    for p in evidence:
        sample(p, cores=CORES, return_raw_trace=True)
    seconds = (time.perf_counter() - start) / len(evidence)
    return _speed(seconds, np.moveaxis(draws, -1, 0)[None])


def paper_formula(prefixes):
    """CmdStan with its defaults on (L×N×M predictions, actions), a fit for each posterior."""
    executable = compiled(Path(__file__).with_name("paper_formula.stan").read_bytes())

    def sample(prefix):
        predictions, actions = prefix
        data = dict(zip("LNM", predictions.shape, strict=True))
        data |= {"predictions": predictions.mT.tolist(), "actions": (actions + 1).tolist()}
        return fit(executable, data, StanConfig(adapt_delta=0.8), seed=len(actions)).share

    start = time.perf_counter()
    with ThreadPoolExecutor(CORES) as threads:
        draws = list(threads.map(sample, prefixes))
    return _speed(time.perf_counter() - start, draws)
