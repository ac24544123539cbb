# The Chinese Treebank. Add data.root=DIR.
defaults:
  - shared/options

name: ctb
root: null
split: paper # standard, or extended for all of a later release
