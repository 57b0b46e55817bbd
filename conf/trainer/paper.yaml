# As in the paper, every prefix is an example, nothing is held out and training never stops early.
examples: prefixes
folds: 0
weight_decay: 0
batch_size: 32
learning_rate: 0.01
rate_decay: 0
momentum: 0.9
