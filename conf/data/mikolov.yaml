# Mikolov's Penn Treebank, which has no trees. Add data.root=DIR.
defaults:
  - shared/options

name: mikolov
root: null # the folder of ptb.train.txt, ptb.valid.txt and ptb.test.txt, or simple-examples above it
min_count: 1 # keep every word: published perplexities all use the corpus's own vocabulary
