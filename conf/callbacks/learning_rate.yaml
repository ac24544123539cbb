# Logs every group's rate, q's too, to W&B or TensorBoard.
learning_rate:
  _target_: pytorch_lightning.callbacks.LearningRateMonitor
  logging_interval: step
