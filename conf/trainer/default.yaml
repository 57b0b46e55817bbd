# Every other trainer file starts from this one.
max_epochs: 150
batch_size: 32
learning_rate: 0.01
weight_decay: 0.1
patience: 6  # epochs without a better validation loss before training stops
folds: 4  # each trains a network; 1 is a single holdout, and 0 holds nothing out
examples: sequences  # or prefixes: each is an example of its own, as in the paper
checkpoint_seconds: 60.0

# These go to Lightning's Trainer, as does any key that you add here or as +trainer.KEY=VALUE.
accelerator: auto  # CUDA where it works, or else the CPU; also cpu, gpu or mps
devices: 1
precision: 32-true
gradient_clip_val: null
enable_progress_bar: true
callbacks: []  # each with a _target_
