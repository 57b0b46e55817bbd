# Boosted trees that classify a summary of the steps so far: actions, timing and features.
trees:
  _target_: intentinf.recognition.sources.trees.Trees
  rounds: 100  # or the number of training sequences, if that is lower
  leaves: 8
  learning_rate: 0.3
  l2: 40.0
