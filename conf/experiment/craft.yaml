# @package _global_
# The paper's recipe on CRAFT at the small size, for any model.
defaults:
  - override /data: craft
  - override /recipe: paper

data:
  vocabulary_size: 5000
  max_length: 40

trainer:
  max_epochs: 10

optim:
  hold_epochs: 4

evaluation:
  samples: 20
