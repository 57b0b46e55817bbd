# The paper's network with a GRU.
_target_: intentinf.networks.recurrent.GRU
name: gru  # in reports
width: 48
layers: 1
dropout: 0.2
