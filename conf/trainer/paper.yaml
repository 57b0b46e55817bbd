# As in the paper, every prefix is an example, nothing is held out and training never stops early.
examples: prefixes
folds: 0
weight_decay: 0
