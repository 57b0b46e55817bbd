# Boosted trees that classify a summary of the steps so far: actions, timing and features.
trees:
  _target_: intentinf.recognition.sources.trees.Trees
  rounds: 60  # or the number of training sequences, if that is lower
  depth: 3
  learning_rate: 0.15
  l2: 3.0
