_target_: lightning_modules.WarmThenLinear
interval: step # or epoch
total_steps: run_length # the run's number of those intervals
warm: 0.02 # the rates rise over this share of the run
hold: 0.2 # and from this share on they fall to 0
