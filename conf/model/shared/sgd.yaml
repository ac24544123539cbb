# @package optim
name: sgd # sgd, adam or adamw
lr: 1.0
clip: 5.0
betas: [0.9, 0.999] # used only by Adam and AdamW
weight_decay: 0.0
# The rates are fixed for this many epochs. After that, once an epoch fails to improve validation
# perplexity, they are multiplied by decay after every epoch.
hold_epochs: 8
decay: 0.5
min_lr: 0.03 # training stops once lr has decayed below this
