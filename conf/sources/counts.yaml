# How often each intention did each action (unigram), and did it after each other (bigram).
# A file of your own beside this one joins it with sources=[counts,habits,histograms,trees,yours].
counts:
  _target_: intentinf.recognition.sources.counts.Counts
