# A first look at new data: one holdout and a few epochs.
folds: 1
max_epochs: 10
