# The default: sentences from a small built-in grammar.
defaults:
  - shared/options

name: sample
sentences: 2000
