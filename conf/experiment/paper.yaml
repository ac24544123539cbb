# @package _global_
# The paper's recipe, sizes, rare words and estimate of perplexity. Add the data.
defaults:
  - override /size: paper
  - override /recipe: paper

data:
  unknown: berkeley

evaluation:
  samples: 1000
  temperature: 2.0
