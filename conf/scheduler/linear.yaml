_target_: lightning_modules.WarmThenLinear
interval: step # or epoch
total_steps: run_length # run_length stands for the run's number of steps (or epochs)
warm: 0.02 # the rates rise over this share of the run
hold: 0.2 # the rates start to fall to 0 after this share of the run
