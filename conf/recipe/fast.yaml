# @package _global_
# Reaches the paper's recipe's perplexity in fewer, cheaper steps. Add it to any data and size.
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
  reference_batch: 64 # the rates grow with the square root of the global batch over this
  reference_width: 128 # and shrink with the model's width over this
  weight_decay_epochs: 3.5 # weight decay alone would shrink a weight by a factor of e in these

trainer:
  max_epochs: 5
