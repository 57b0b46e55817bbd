# The share by Stan's NUTS, as in the paper.
_target_: intentinf.bayes.config.StanConfig
name: stan  # the same in a copy
chains: 4
warmup: 1000
draws: 1000
adapt_delta: 0.7  # below Stan's 0.8, because share.stan's coordinates are nearly normal
# A posterior passes with no divergence, R-hat below max_rhat and both ESS of at least min_ess.
max_rhat: 1.01
min_ess: 400
retries: 2  # with smaller steps and longer chains, before it is flagged
max_posteriors: 10000  # the filter does the rest, unless there is a stan_file
keep_draws: 200  # the most sequences in draws.nc
stan_file: null  # a program with the data block of stan_models/share.stan
# A per-sequence column, such as user. Stan then samples stan_models/pooled.stan, or your stan_file,
# on the whole study, and the filter gives each sequence's own share.
pool_by: null
