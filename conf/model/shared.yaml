# One LSTM for all intentions. It needs intention=all, and suits many of them.
_target_: intentinf.networks.recurrent.SharedLSTM
name: shared  # in reports
width: 64
layers: 1
dropout: 0.2
