"""Turns one job's composed config into plain settings and a folder, and runs the job there."""

import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from datamodules.source import refuse_leak
from lightning_modules.build import refuse_unused_keys
from urnng.errors import InputError
from urnng_runner.job import run_job
from urnng_runner.loggers import with_wandb
from urnng_runner.naming import default_run_dir, sweep_job_dir
from urnng_runner.overrides import apply_partial, key_of
from urnng_runner.pins import pin_first_start
from urnng_runner.run_folder import RunFolder, failures_recorded
from urnng_runner.settings import drop_unused_guide, inherit_from_model
from urnng_runner.voters import train_grammars


def _warn_of_unused_sizes(config: DictConfig, typed: set[str]) -> None:
    unresolved = OmegaConf.to_yaml(config)
    for key in sorted(key for key in typed if key.partition(".")[0] == "size"):
        if "${" + key not in unresolved:
            print(
                f"Warning: {key} has no effect on model={config.model.name}. --cfg job lists its "
                "own sizes, under model.",
                file=sys.stderr,
            )


def train(
    config: DictConfig,
    overrides: list[str],
    sweep_dir: str | None = None,
    fixed_keys: Collection[str] = (),
) -> float:
    """Run one job from its composed config, and return its validation perplexity.

    `overrides` are the settings that the user typed. In a sweep, the job gets a folder under
    `sweep_dir`, named by the overrides whose keys are not in `fixed_keys`.
    """
    overrides = apply_partial(config, overrides)
    settings: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    for section in ("size", "rates", "elbo"):  # other keys have taken their values from these
        del settings[section]
    typed = set(map(key_of, overrides))
    _warn_of_unused_sizes(config, typed)
    refuse_unused_keys(settings, typed)
    drop_unused_guide(settings, typed)
    inherit_from_model(settings, typed)
    refuse_leak(settings["data"])

    def run(settings: dict[str, Any]) -> float:
        pin_first_start(settings)
        return run_job(settings, voters=train_grammars)

    if sweep_dir is None:
        run_dir = Path(str(settings["run_dir"] or default_run_dir(settings))).expanduser()
        return run(settings | {"run_dir": str(run_dir)})
    varied = [override for override in overrides if key_of(override) not in fixed_keys]
    settings["run_dir"] = str(sweep_job_dir(sweep_dir, settings, varied))
    settings["logger"] = with_wandb(settings["logger"], group=Path(sweep_dir).resolve().name)
    try:
        with failures_recorded(RunFolder(settings["run_dir"])):
            return run(settings)
    except InputError as error:
        print(f"{settings['run_dir']} failed: {error}", file=sys.stderr)
        raise
