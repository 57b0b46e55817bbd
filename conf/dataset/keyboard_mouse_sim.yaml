# A simulation of the paper's text formatting study.
_target_: intentinf.data.config.KeyboardMouseSimConfig
name: keyboard_mouse_sim
n_train_users: 11
n_test_users: 5
n_repeats: 5  # of each rule by each participant
conditions: false  # adds the column `condition`: every second repeat is hurried, with more errors
seed: 0
