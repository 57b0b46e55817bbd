# Causal convolutions whose dilation doubles with each layer.
_target_: intentinf.networks.tcn.TCN
name: tcn  # in reports
width: 32
layers: 3
kernel: 3
dropout: 0.2
