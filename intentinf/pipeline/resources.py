"""How jobs that run side by side divide a machine."""

import os
from copy import deepcopy

from joblib import cpu_count, effective_n_jobs
from omegaconf import DictConfig, read_write

# Each costs a CUDA context of about half a gigabyte, and they take turns on the device.
_JOBS_PER_GPU = 4
_GPU_REQUESTS = ("gpus_per_node", "gpus_per_task", "cpus_per_gpu", "mem_per_gpu", "gres")


def jobs_at_once(launcher: DictConfig, n_jobs: int) -> int:
    """SLURM gives each job its own cores and GPUs, so there a job is alone."""
    if launcher._target_.endswith(".JoblibLauncher"):
        return min(n_jobs, effective_n_jobs(launcher.n_jobs))
    return n_jobs if launcher._target_.endswith(".LocalLauncher") else 1


def limit_to_gpus(launcher: DictConfig) -> None:
    """For jobs that train on this machine's GPUs. A number that the user gave stays."""
    if launcher._target_.endswith(".JoblibLauncher") and launcher.n_jobs < 0:
        from intentinf.devices import usable_gpus

        if most := _JOBS_PER_GPU * usable_gpus():
            with read_write(launcher):
                launcher.n_jobs = min(most, effective_n_jobs(launcher.n_jobs))


def for_sampling(config: DictConfig, *, needs_gpu: bool) -> DictConfig:
    """A copy whose SLURM jobs ask for what a shard uses, and not for what training did."""
    config = deepcopy(config)
    if (launcher := config.hydra.launcher)._target_.endswith(".SlurmLauncher"):
        with read_write(launcher):
            launcher.cpus_per_task = 1
            if not needs_gpu:
                launcher.update(dict.fromkeys(_GPU_REQUESTS))
                extra = launcher.additional_parameters
                for key in [key for key in extra if "gpu" in key or key == "gres"]:
                    del extra[key]
    return config


def cores_each(jobs: int) -> int:
    return max(1, cpu_count() // jobs)


def gpu_for(job_number: int, n_gpus: int, visible: str | None) -> str:
    """A value for CUDA_VISIBLE_DEVICES that deals the visible GPUs out in turn."""
    names = visible.split(",") if visible else [str(index) for index in range(n_gpus)]
    return names[job_number % n_gpus]


def take_share(job_number: int, jobs: int, most_threads: int) -> None:
    import torch

    torch.set_num_threads(min(most_threads, cores_each(jobs)))
    # A worker sees one GPU from then on, so it keeps the one of its first job.
    if jobs > 1 and (n_gpus := torch.cuda.device_count()) > 1:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu_for(job_number, n_gpus, visible)
