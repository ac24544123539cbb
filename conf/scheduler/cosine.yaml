_target_: torch.optim.lr_scheduler.CosineAnnealingLR
interval: step # or epoch
T_max: run_length # run_length stands for the run's number of steps (or epochs)
