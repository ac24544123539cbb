# @package _global_
# Reaches the perplexity of the paper's recipe in fewer, cheaper steps. It needs thousands of sentences.
defaults:
  - override /scheduler: linear

init_frequencies: true

data:
  batch_size: 128
  bucketed: false # a large batch of one length would be a biased sample

optim:
  name: adamw
  lr: 1.4e-2
  action_lr: null
  q_lr: 3.0e-3
  min_lr: 4.0e-4 # only for the paper's schedule, with scheduler=paper
  betas: [0.9, 0.99]
  reference_batch: 64 # the rates are multiplied by sqrt(global batch / this)
  reference_width: 128 # for a wider model, the rates are multiplied by this / width
  # Weight decay alone would shrink a weight by a factor of e in this many epochs.
  weight_decay_epochs: 3.5

trainer:
  max_epochs: 5
