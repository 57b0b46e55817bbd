# @package _global_
# Search for the lowest validation score, then run the Bayesian stage on the best trial only.
# Needs the `optuna` extra.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    direction: minimize
    n_trials: 12
    n_jobs: 2
    # With a seed, a second launch asks for the same trials and finds them trained.
    sampler:
      seed: 0
      n_startup_trials: 4
    params:
      trainer.learning_rate: tag(log, interval(0.001, 0.03))
      model.width: choice(16, 32, 64, 128)
