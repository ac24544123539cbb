# @package _global_
# The paper on the Chinese Treebank. Add data.root=DIR.
defaults:
  - paper
  - override /data: ctb

data:
  unknown: single # the Berkeley classes describe English spelling
