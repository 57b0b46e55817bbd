# The paper's network: an embedding, an LSTM and two fully connected layers.
_target_: intentinf.networks.recurrent.LSTM
name: lstm  # in reports
width: 48
layers: 1
dropout: 0.2
