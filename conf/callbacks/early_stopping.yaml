# Stops after three validations with no better perplexity.
stop:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: valid/perplexity_with_end
  patience: 3
