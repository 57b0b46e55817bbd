# How often each intention did each action (unigram).
# A file of your own beside this one joins it with sources=[counts,habits,histograms,trees,yours].
counts:
  _target_: intentinf.recognition.sources.counts.Counts
  order: 1  # 2 also counts each action after each other (bigram)
