# Every other trainer file starts from this one.
# A round is an epoch, or on a large log a part of one.
max_epochs: 150
batch_size: 16
learning_rate: 0.02
rate_decay: 0.15  # after n rounds, the rate is learning_rate / (1 + rate_decay × n)
momentum: 0.6  # Adam's first beta
weight_decay: 0.1
patience: 3  # rounds without a better validation loss before training stops
folds: 4  # each trains a network; 1 is a single holdout, and 0 holds nothing out
examples: sequences  # or prefixes: each is an example of its own, as in the paper
checkpoint_seconds: 60.0
cuda_graphs: true

# These go to Lightning's Trainer, as does any key that you add here or as +trainer.KEY=VALUE.
accelerator: auto  # CUDA where it works, or else the CPU; also cpu, gpu or mps
devices: 1
precision: 32-true
gradient_clip_val: null
enable_progress_bar: true
callbacks: []  # each with a _target_
