# @package _global_
# The paper on the Penn Treebank. Add data.root=DIR.
defaults:
  - paper
  - override /data: ptb
