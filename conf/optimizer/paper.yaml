# @package _global_
# The default: the optimiser that optim.* describes.
optimizer: null
