"""The training command: Hydra composes each job's settings, and `train` runs the job."""

import math
import sys

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from urnng.errors import InputError
from urnng.system.packaged import CONF
from urnng.system.startup import importing, share_cores
from urnng_runner.overrides import for_hydra, is_repeat, lacks_data_files


def main() -> None:
    """Run the training command that `sys.argv` describes."""
    share_cores()
    if lacks_data_files(sys.argv[1:]):
        sys.exit("urnng-train: data.train is a setting of data=files. Add data=files.")
    sys.argv[1:] = for_hydra(sys.argv[1:])
    _job()


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def _job(config: DictConfig) -> float:
    job = HydraConfig.get()
    if job.sweeper._target_.endswith(".BasicSweeper") and is_repeat(config):  # a search needs it
        return math.nan
    with importing():  # here, so that --help and --cfg do not wait for torch
        from urnng_runner.command import train
        from urnng_runner.launch.signals import warnings_passed_on
    sweep_dir = job.sweep.dir if job.mode == RunMode.MULTIRUN else None
    fixed_keys = job.job.config.override_dirname.exclude_keys
    try:
        with warnings_passed_on():
            return train(config, list(job.overrides.task), sweep_dir, fixed_keys)
    except (InputError, OmegaConfBaseException, OSError) as error:
        if sweep_dir is None:
            sys.exit(f"urnng-train: {error}")
        # An exit would end the sweep. Hydra goes on past this, and prints it with no traceback.
        raise CompactHydraException(str(error)) from None
    except KeyboardInterrupt:
        sys.exit(130)
