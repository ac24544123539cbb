# @package induce
# The guide: a tree for each training sentence, which cues in the text and two grammars choose by a vote.
direction: auto # auto (guess it from the text), head_initial or head_final
punctuation: null # whether the cues read it; null: if the model does
vote_on: 50000 # the most sentences that get a tree; null: all
encoder: null # a pretrained encoder that votes too: a folder, or a name on Hugging Face
gold: null # a file of gold trees, whole or partial, that correct the vote; train: the split's own
gold_count: null # use only this many of the gold trees, drawn by the seed
grammar_steps: null # the training steps of each grammar; null: by the text's size; 0: no grammars
trees: null # a file of trees from an unsupervised parser of your own, which overrule the vote
weights: {} # changes to those in urnng/induction/weights.yaml, such as {punctuation: {brevity: 0}}
cues: {} # cues of your own, by name, each with a _target_ and a weight
