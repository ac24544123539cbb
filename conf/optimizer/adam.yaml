_target_: torch.optim.Adam
lr: 2.0e-3
betas: [0.9, 0.999]
weight_decay: 0.0
