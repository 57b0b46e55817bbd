# @package _global_
# The paper's recipe for keyboard and mouse, on the simulated stand-in.
# For the real data, add: dataset=keyboard_mouse dataset.path=study.csv
defaults:
  - override /dataset: keyboard_mouse_sim
  - override /trainer: paper

trainer:
  max_epochs: 100
  batch_size: 8
  learning_rate: 1e-4

inference:
  prior: uniform

# The paper gives no width.
model:
  width: 128
  dropout: 0
