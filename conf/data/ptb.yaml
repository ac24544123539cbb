# The Penn Treebank. Add data.root=DIR.
defaults:
  - shared/options

name: ptb
root: null
valid_section: 22 # or 24
