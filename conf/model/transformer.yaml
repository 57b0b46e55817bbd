# Causal attention over a sliding window.
_target_: intentinf.networks.transformer.Transformer
name: transformer  # in reports
width: 32  # a multiple of heads
layers: 2
heads: 4
window: 16  # the actions that each layer sees
dropout: 0.1
