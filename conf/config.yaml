# Every default lives in a dataclass, and `python run.py --help` shows them all. The built-in data
# sets, models and samplers are those dataclasses; a file of your own in conf/GROUP/ adds a choice.
defaults:
  - schema
  - dataset: wah_sim
  - model: lstm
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
