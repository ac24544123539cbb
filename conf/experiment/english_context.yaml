# @package _global_
# The shipped `english_context`: `english` with a Transformer, and context. Add data.root=DIR.
defaults:
  - english

init_frequencies: true

model:
  stack: transformer

size:
  width: 224
  layers: 4
  dropout: 0.0

data:
  context: 512

evaluation:
  samples: 20
