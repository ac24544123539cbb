# @package _global_
# A general English model with an open vocabulary, from raw text alone. Add data.root=DIR.
# The cues vote on a sample, a small q learns those trees and parses the rest, an RNNG trains on
# its parses, and the ELBO then fine-tunes that on a twentieth of the text.
defaults:
  - override /model: induce_cues
  - override /data: english

size:
  width: 256
  dropout: 0.1

data:
  subwords: 6000
  max_length: 60
  batch_size: 32

trainer:
  max_epochs: 1
  limit_train_batches: 0.05

evaluation:
  samples: 20

induce:
  punctuation: true
  grammar:
    data:
      keep_punctuation: false
      lowercase: true
      fold_numbers: true
      unknown: berkeley
      vocabulary_size: 5000
    trainer:
      limit_train_batches: 2000 # of 8 sentences, drawn afresh for each epoch
  vote_on: 20000
  parser:
    model:
      width: 128
    data:
      subwords: null
      lowercase: true
      fold_numbers: true
      unknown: berkeley
      vocabulary_size: 5000
      batch_size: 64
    trainer:
      max_epochs: 4
    evaluation:
      samples: 2
  rnng:
    data:
      batch_size: 128
      bucketed: false
    optim:
      name: adamw
      lr: 1.4e-2
      action_lr: null
      q_lr: 3.0e-3
      betas: [0.9, 0.99]
      reference_batch: 64
      reference_width: 128
      weight_decay_epochs: 3.5
    scheduler:
      _target_: lightning_modules.WarmThenLinear
      interval: step
      total_steps: run_length
    trainer:
      max_epochs: 2
      limit_train_batches: null
