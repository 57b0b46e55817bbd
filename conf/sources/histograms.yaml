# How each intention's pauses and features are distributed at each action.
histograms:
  _target_: intentinf.recognition.sources.histograms.Histograms
