# @package _global_
# The control of experiment=english_context: a Transformer with no trees. Add data.root=DIR.
defaults:
  - english_lstm
  - override /model: transformer

init_frequencies: true

size:
  width: 224
  layers: 5 # the fifth has as many weights as the RNNG's tree LSTM
  dropout: 0.0

data:
  context: 512

evaluation:
  samples: 20
