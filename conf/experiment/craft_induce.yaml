# @package _global_
# Good trees from words alone. For your own text, add data=files data.train=FILE.
defaults:
  - craft
  - override /model: induce

data:
  keep_punctuation: false
  lowercase: true
  fold_numbers: true
  unknown: berkeley

# These restore the values of model/induce.yaml, which the craft experiment overrides.
trainer:
  max_epochs: 2

optim:
  hold_epochs: 2
