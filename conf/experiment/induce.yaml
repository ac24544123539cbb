# @package _global_
# Good trees on any corpus: add data=NAME. With model=rnnlm, the LSTM to compare with.
defaults:
  - override /model: induce_cues

induce:
  punctuation: true # false: neither the cues nor the networks ever see it

data:
  keep_punctuation: ${induce.punctuation}
  lowercase: true
  fold_numbers: true
  unknown: berkeley
  vocabulary_size: 5000
  max_length: 40

# The pipeline's last stage has one epoch. Any other model has time to converge.
trainer:
  max_epochs: "${if_pipeline:${model.name},1,10}"

optim:
  hold_epochs: 4

evaluation:
  samples: 20
