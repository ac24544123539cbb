# @package _global_
# The pipeline of model=induce, with other cues voting beside the grammars. See experiment=induce.
defaults:
  - induce

model:
  name: induce_cues
  q_encoder: ${induce.encoder}

objective:
  samples: 4

induce:
  direction: auto # auto (guess it from the text), head_initial or head_final
  punctuation: ${data.keep_punctuation}
  encoder: null # a pretrained encoder: a folder, or a name on Hugging Face
  gold: null # a file of gold trees, whole or partial; train: the training split's own
  gold_count: null # use only this many of the gold trees, drawn by the seed
  vote_on: null # N: vote on N sentences, and let a small RNNG, induce.parser, parse the rest
  grammars_from: null # a run with the same data and seed, whose grammars this one copies
  grammars: 2
  grammar:
    model:
      nonterminals: 20
      preterminals: 40
      width: 128
    data:
      keep_punctuation: false
    trainer:
      limit_train_batches: 1100 # caps an epoch, so that a large corpus takes no longer
  rnng:
    trainer:
      max_epochs: null # null: 3, or up to 12 for a small text
  # Each cue's weight in the vote; 0 turns it off. Tuned on the dev splits of GUM, CRAFT and Keyaki.
  weights:
    words: # used with induce.punctuation=false, or if the text has hardly any punctuation
      grammar: 7.0
      attention: 7.0
      last_word: 3.2
      first_word: 0.3
      next_word: 0.6
      complement: 2.4
      break: 1.0
      cohesion: 2.3
      brevity: 2.8
    punctuation:
      grammar: 7.0
      attention: 7.0
      last_word: 1.4
      first_word: 0.3
      next_word: 1.0
      complement: 0.3
      break: 0.7
      cohesion: 1.1
      chunk: 0.4
      brevity: 2.6
      pause_last_word: 2.7
      pause_next_word: -1.3
      pause_complement: 2.2
      pause_connective: 2.6
      stretch: 3.8
      hyphen: 14.0
      pairs: 9.0
