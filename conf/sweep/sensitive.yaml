# @package _global_
# A grid over the keys that decide whether q collapses under the paper's recipe.
defaults:
  - override /recipe: paper

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optim.q_lr: 1e-4,1e-3
      optim.action_lr: 0.1,1.0
      objective.anneal_epochs: 1,2
