# Keyaki, a free treebank of Japanese. It downloads itself.
defaults:
  - shared/options

name: keyaki
root: null # null: download it
url: null # a mirror of the repository
