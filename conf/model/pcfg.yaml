# @package _global_
# A neural PCFG, trained on plain text.
defaults:
  - shared/sgd
  - shared/pcfg@_global_
