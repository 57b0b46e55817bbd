"""How jobs that run side by side divide a machine."""

import os

from joblib import cpu_count, effective_n_jobs
from omegaconf import DictConfig


def jobs_at_once(launcher: DictConfig, n_jobs: int) -> int:
    """SLURM gives each job its own cores and GPUs, so there a job is alone."""
    if launcher._target_.endswith(".JoblibLauncher"):
        return min(n_jobs, effective_n_jobs(launcher.n_jobs))
    return n_jobs if launcher._target_.endswith(".LocalLauncher") else 1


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
