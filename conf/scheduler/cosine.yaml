_target_: torch.optim.lr_scheduler.CosineAnnealingLR
interval: step # or epoch
T_max: run_length # the run's number of those intervals
