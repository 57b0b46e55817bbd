# A SLURM array with a task for each job. Needs the `submitit` extra.
defaults:
  - submitit_slurm

cpus_per_task: 4
mem_gb: 8
timeout_min: 240
# A job that runs out of time is queued again, and carries on from its checkpoint.
max_num_timeout: 10
