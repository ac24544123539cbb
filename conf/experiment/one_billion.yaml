# @package _global_
# The paper on One Billion Word. Add data.root=DIR.
defaults:
  - paper
  - override /data: one_billion

data:
  unknown: single
