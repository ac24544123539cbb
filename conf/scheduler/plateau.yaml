# Steps after each validation, on the perplexity that picks the best model.
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
factor: 0.5
patience: 1
