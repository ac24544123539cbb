"""The training command: Hydra composes each job's settings, and `train` runs the job."""

import math
import signal
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from urnng.errors import InputError
from urnng.system.packaged import CONF
from urnng.system.startup import importing, share_cores
from urnng_runner.overrides import apply_partial, for_hydra, is_repeat, key_of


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
    # Imported here, so that --help and --cfg do not wait for torch.
    from datamodules.source import refuse_leak
    from lightning_modules.build import refuse_unused_keys
    from urnng_runner.induction import induce
    from urnng_runner.job import failures_recorded, run_job
    from urnng_runner.loggers import with_wandb
    from urnng_runner.naming import default_run_dir, sweep_job_dir
    from urnng_runner.pins import pin_first_start
    from urnng_runner.run_folder import RunFolder
    from urnng_runner.settings import inherit_from_model

    overrides = apply_partial(config, overrides)
    settings: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    del settings["size"], settings["rates"]  # other keys have already taken their values from them
    if list(settings.get("induce", ())) == ["punctuation"]:
        # With a plain model, experiment=induce uses this key only to set data.keep_punctuation.
        del settings["induce"]
    typed = set(map(key_of, overrides))
    _warn_of_unused_sizes(config, typed)
    refuse_unused_keys(settings, typed)
    inherit_from_model(settings, typed)
    refuse_leak(settings["data"])

    def run(settings: dict[str, Any]) -> float:
        pin_first_start(settings)
        return induce(settings) if "induce" in settings else run_job(settings)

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


@contextmanager
def _warnings_passed_on() -> Iterator[None]:
    """Pass a time-limit signal on to the launcher after the run has saved, so that it requeues."""
    try:
        yield
    except SystemExit as stop:
        from lightning_modules.callbacks.checkpoints import WARNING_SIGNALS

        for number in WARNING_SIGNALS:
            if stop.code == 128 + number and callable(handler := signal.getsignal(number)):
                handler(number, None)
        raise


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def _job(config: DictConfig) -> float:
    job = HydraConfig.get()
    if job.sweeper._target_.endswith(".BasicSweeper") and is_repeat(config):  # a search needs it
        return math.nan
    with importing():
        import_module("urnng_runner.induction")
    sweep_dir = job.sweep.dir if job.mode == RunMode.MULTIRUN else None
    try:
        with _warnings_passed_on():
            fixed_keys = job.job.config.override_dirname.exclude_keys
            return train(config, list(job.overrides.task), sweep_dir, fixed_keys)
    except (InputError, OmegaConfBaseException, OSError) as error:
        if sweep_dir is None:
            sys.exit(f"urnng-train: {error}")
        # An exit would end the sweep. Hydra goes on past this, and prints it with no traceback.
        raise CompactHydraException(str(error)) from None
    except KeyboardInterrupt:
        sys.exit(130)


def main() -> None:
    """Run the training command that `sys.argv` describes."""
    share_cores()
    typed = dict(argument.partition("=")[::2] for argument in sys.argv[1:])
    # An experiment of the user's own may choose data=files.
    ours = (CONF / "experiment" / f"{typed.get('experiment', 'paper')}.yaml").is_file()
    if "data.train" in typed and "data" not in typed and ours:
        sys.exit("urnng-train: data.train is a setting of data=files. Add data=files.")
    sys.argv[1:] = for_hydra(sys.argv[1:])
    _job()
