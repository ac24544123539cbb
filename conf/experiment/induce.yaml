# @package _global_
# The default run with better voters for its guide: two grammars, and any induce.encoder or gold.
induce:
  grammars: 2
  punctuation: true # false: neither the cues nor the networks ever see it

data:
  keep_punctuation: ${induce.punctuation}
