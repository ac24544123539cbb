# A sample of One Billion Word. Add data.root=DIR.
defaults:
  - shared/options

name: one_billion
root: null
sentences: 1000000 # the number of training sentences; null: all
held_out: 2000 # the number of sentences for validation, and again for test
max_length: 200
vocabulary_size: 30000
