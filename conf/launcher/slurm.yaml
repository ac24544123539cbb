# @package _global_
# Submits each job to SLURM, and requeues it until it has finished.
# Needs the submitit extra. Add your site's keys, such as hydra.launcher.partition=NAME.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 240 # the time limit of each start; a requeued job gets it again
    max_num_timeout: 50 # the most times that a job is requeued
    signal_delay_s: 300 # SLURM warns this long before the limit: enough to validate and save
    nodes: ${trainer.num_nodes}
    tasks_per_node: 1 # that one task starts a worker for each device
    gpus_per_node: ${gpus_to_request:${trainer.accelerator},${trainer.devices}}
    cpus_per_task: ${cores_to_request:${trainer.devices}}
