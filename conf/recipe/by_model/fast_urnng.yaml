# @package _global_
objective:
  samples: 2
  frozen_samples: 1
  anneal_steps: 90 # beta reaches 1 after this many steps, or after anneal_epochs if that is sooner
  q_epochs: null
  q_steps: 150 # q is frozen after this many steps, however long an epoch is
  q_every: 8 # q then trains at every Nth step, to keep up with the embeddings that it reads
