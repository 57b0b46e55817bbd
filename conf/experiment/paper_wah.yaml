# @package _global_
# The paper's recipe for Watch-And-Help, on the simulated stand-in.
# For the real data, add: dataset=wah dataset.path=watch_data.zip
defaults:
  - override /dataset: wah_sim
  - override /trainer: paper

trainer:
  max_epochs: 2000
  batch_size: 32
  learning_rate: 3e-4

inference:
  prior: uniform

# The paper gives no width.
model:
  width: 128
  dropout: 0
