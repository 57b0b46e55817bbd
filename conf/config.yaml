# Each group is a folder beside this file. Copy one of its files to add a choice.
# `python run.py --help` shows every key; `schema` holds those outside the groups.
defaults:
  - schema
  - dataset: wah_sim
  - model: lstm
  - sources: [counts, habits, histograms, trees]
  - trainer/default
  - trainer: null
  - sampler: stan
  - _self_
  - experiment: null
  - override hydra/help: intentinf
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  callbacks:
    bayesian_stage:
      _target_: intentinf.pipeline.callback.BayesianStage
  # Work is filed under output_dir by what it computes, so Hydra's numbered folders are not made.
  output_subdir: null
  job:
    name: intentinf
    chdir: false
  run:
    dir: .
  sweep:
    dir: ${expanduser:${output_dir}}/work/hydra
    subdir: .
