# GUM, a free treebank of English in 15 genres. It downloads itself.
defaults:
  - shared/options

name: gum
root: null # null: download it
url: null # a mirror of the repository
