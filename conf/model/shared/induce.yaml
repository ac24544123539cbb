# @package induce
# The guide: a tree for each training sentence, which cues in the text choose by a vote.
defaults:
  - pcfg@grammar
  - weights@weights
  - _self_

direction: auto # auto (guess it from the text), head_initial or head_final
punctuation: null # whether the cues read it; null: if the model does
vote_on: 50000 # the most sentences that get a tree; null: all
encoder: null # a pretrained encoder that votes too: a folder, or a name on Hugging Face
gold: null # a file of gold trees, whole or partial, that correct the vote; train: the split's own
gold_count: null # use only this many of the gold trees, drawn by the seed
grammars: 0 # the number of grammars that are trained first, and vote too
grammars_from: null # a run with the same data and seed, whose grammars this one copies
# A grammar's run has these model, objective and optim, and these changes to the other sections.
grammar:
  model:
    nonterminals: 20
    preterminals: 40
    width: 128
  data:
    keep_punctuation: false
    lowercase: true
    fold_numbers: true
    unknown: berkeley
    vocabulary_size: 5000
    subwords: null
    max_length: 30
    batch_size: 8
    bucketed: true
  trainer:
    max_epochs: 4
    limit_train_batches: 1100 # caps an epoch, so that a large corpus takes no longer
    check_val_every_n_epoch: 2
  evaluation:
    test: false
