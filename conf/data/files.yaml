# Your own text or trees. Add data.train=FILE.
defaults:
  - shared/options

name: files
train: null # a file, a folder, a glob, or a list of them
valid: null # null: hold out valid_share of train
test: null
valid_share: 0.05
