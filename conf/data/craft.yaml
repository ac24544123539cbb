# CRAFT, a free treebank of biomedical English. It downloads itself.
defaults:
  - shared/options

name: craft
root: null # null: download it
url: null # a mirror of the repository
