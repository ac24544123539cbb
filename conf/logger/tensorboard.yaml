# TensorBoard, in the run's folder.
tensorboard:
  _target_: pytorch_lightning.loggers.TensorBoardLogger
  save_dir: null # the run's folder
  name: tensorboard
  version: "" # so that a resumed run goes on in the same place
  default_hp_metric: false
