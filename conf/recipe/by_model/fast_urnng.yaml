# @package _global_
objective:
  samples: 2
  frozen_samples: 1
  anneal_steps: 90 # or anneal_epochs, if those are over sooner
  q_steps: 300 # or q_epochs, likewise
