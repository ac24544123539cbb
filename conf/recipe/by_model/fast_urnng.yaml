# @package _global_
objective:
  samples: 2
  frozen_samples: 1
  anneal_steps: 150 # or anneal_epochs, if those are over sooner
  q_steps: 200 # or q_epochs, likewise
