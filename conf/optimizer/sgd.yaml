_target_: torch.optim.SGD
lr: 1.0
momentum: 0.0
weight_decay: 0.0
