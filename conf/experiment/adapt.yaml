# @package _global_
# Adapts a trained binary RNNG to a small text by the ELBO. Add init_from=MODEL, and the data.
defaults:
  - override /model: rnng_urnng

size:
  dropout: 0.0 # english_context, which was trained with none, gains almost nothing with it

optim:
  name: adamw # the paper's SGD ruins a Transformer
  lr: 1.0e-3

objective:
  samples: 4

trainer:
  max_epochs: 3

evaluation:
  samples: 20
