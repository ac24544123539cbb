# @package _global_
# For a family that trains by the published recipe, unless another is chosen.
defaults:
  - override /recipe: paper
