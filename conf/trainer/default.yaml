# Arguments of Lightning's Trainer. The recipe sets max_epochs.
accelerator: auto # a CUDA GPU if there is one, else the CPU
devices: 1
num_nodes: 1
strategy: auto # several ranks always use DDP; ddp is accepted, and means the same
precision: 32-true # 64-true, bf16-mixed or 16-mixed
accumulate_grad_batches: 1
min_epochs: null
max_steps: -1
min_steps: null
max_time: null
limit_train_batches: null
limit_val_batches: null
val_check_interval: null
check_val_every_n_epoch: 1
num_sanity_val_steps: 0
log_every_n_steps: 50
enable_progress_bar: true
enable_model_summary: false
fast_dev_run: false
deterministic: null
benchmark: null
detect_anomaly: false
inference_mode: true
profiler: null # simple, advanced or pytorch: writes fit-profile.txt in the run's folder
