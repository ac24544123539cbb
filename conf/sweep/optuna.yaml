# @package _global_
# Minimises validation perplexity. Needs the optuna extra.
defaults:
  - override /hydra/sweeper: optuna

evaluation:
  test: false

hydra:
  mode: MULTIRUN
  sweeper:
    direction: minimize
    study_name: urnng
    storage: ${sqlite_in:${hydra.sweep.dir}}
    n_trials: 8
    n_jobs: 1
    max_failure_rate: 1.0 # a failed trial is recorded, and the search goes on
    sampler:
      seed: null # with a seed, a resumed search would repeat its first trials
      n_startup_trials: 4
    # A key that the model lacks is skipped. The optimiser decides which range optim.lr gets.
    params: >-
      ${search_space:{
      sgd: "tag(log, interval(0.1, 2.0))",
      adam: "tag(log, interval(2e-4, 1e-2))",
      adamw: "tag(log, interval(1e-3, 4e-2))",
      optim.q_lr: "tag(log, interval(1e-5, 3e-3))",
      model.dropout: "interval(0.0, 0.5)"}}
