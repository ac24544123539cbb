# @package _global_
# The control of experiment=english: an LSTM as large as its generator. Add data.root=DIR.
defaults:
  - override /model: rnnlm
  - override /data: english
  - override /recipe: paper

size:
  width: 242
  dropout: 0.05

data:
  subwords: 4000
  max_length: 60
  batch_size: 64

optim:
  name: adamw
  scheduler: linear
  lr: 9.0e-3
  clip: 20.0
  betas: [0.9, 0.99]
  weight_decay_epochs: 1.0

trainer:
  max_epochs: 2
