# @package _global_
defaults:
  - sgd

optim:
  name: adam
