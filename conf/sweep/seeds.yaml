# @package _global_
# Seeds 1, 2 and 3.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 1,2,3
