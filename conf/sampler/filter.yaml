# The same share without MCMC: exact where it can be, and otherwise by particles.
_target_: intentinf.bayes.config.FilterConfig
name: filter  # the same in a copy
tolerance: 0.015  # the Monte Carlo error to stay under, in posterior standard deviations
exact_budget: 4096  # the most count vectors to enumerate
max_particles: 131072
device: auto  # or cpu, or cuda
