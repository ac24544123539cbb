# @package _global_
# The shipped model `english`: an RNNG on the trees of spaCy's small parser. Add data.root=DIR.
defaults:
  - override /model: rnng
  - override /data: english
  - override /recipe: paper

size:
  width: 192
  dropout: 0.05

data:
  parser: en_core_web_sm
  subwords: 4000
  max_length: 60
  batch_size: 64

optim:
  name: adamw
  scheduler: linear
  lr: 9.0e-3
  clip: 20.0
  action_lr: null
  q_lr: 3.0e-3
  betas: [0.9, 0.99]
  weight_decay_epochs: 1.0

trainer:
  max_epochs: 2
