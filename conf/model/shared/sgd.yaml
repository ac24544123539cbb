# @package optim
name: sgd # adam or adamw
lr: 1.0
clip: 5.0
betas: [0.9, 0.999] # Adam's
weight_decay: 0.0
hold_epochs: 8 # from the first later epoch that does not improve, every epoch decays the rates
decay: 0.5
min_lr: 0.03 # training stops once lr has decayed below this
