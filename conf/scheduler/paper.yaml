# @package _global_
# The default: hold the rates, then decay them as optim.* says.
scheduler: null
