# Simulated households in Watch-And-Help's vocabulary.
_target_: intentinf.data.config.WahSimConfig
name: wah_sim
n_train: 300  # sequences
n_test1: 38
n_test2: 22  # these have mixed goals
seed: 0
