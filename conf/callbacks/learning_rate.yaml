# Logs the learning rate of every parameter group, including q's, to W&B or TensorBoard.
learning_rate:
  _target_: pytorch_lightning.callbacks.LearningRateMonitor
  logging_interval: step
