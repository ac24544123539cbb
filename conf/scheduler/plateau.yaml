# Lowers the rates when validation perplexity stops improving. It checks after each validation.
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
factor: 0.5
patience: 1
