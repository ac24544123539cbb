"""The functions that the configs in `conf/` call. Importing this module registers them."""

import hashlib
import re
import sys
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from urnng.errors import InputError
from urnng.storage.records import EVALUATION, INCIDENTAL, LIMITS
from urnng.system.packaged import CONF

FIXED_KEYS = "hydra.job.config.override_dirname.exclude_keys"  # left out of sweep jobs' names
_GROUPS = {
    "model": "a network and its objective",
    "recipe": "a way to train",
    "data": "a corpus",
    "size": "the network's sizes",
    "experiment": "a published or shipped result",
    "logger": "where the curves go",
    "callbacks": "extra Lightning callbacks",
    "sweep": "several runs",
    "launcher": "where the jobs run",
}


def _choices() -> str:
    """Return the choices for --help, each with the first line of its file's comment."""
    lines = []
    for group, meaning in _GROUPS.items():
        lines.append(f"{group}: {meaning}")
        for path in sorted((CONF / group).glob("*.yaml")):
            purpose = re.findall(r"^# (?!@package)(.*)", path.read_text(), re.MULTILINE)[0]
            lines.append(f"  {path.stem:22}{purpose}")
    return "\n".join(lines)


def _sweep_dir(run_dir: Any) -> str:
    passing = (*INCIDENTAL, *LIMITS, *EVALUATION, FIXED_KEYS)
    lasting = [text for text in sys.argv[1:] if not text.startswith(passing)]
    command = hashlib.sha256("\0".join(sorted(lasting)).encode()).hexdigest()[:8]
    return str(run_dir or f"runs/sweep-{command}")


def _sqlite_in(folder: str) -> str:
    Path(folder).mkdir(parents=True, exist_ok=True)  # SQLite makes the file, but not its folder
    return f"sqlite:///{Path(folder, 'optuna.db')}"


def _search_space(ranges: dict[str, str], *, _root_: DictConfig) -> DictConfig:
    """Return the ranges to search: the learning rate's, and those whose keys this model has."""
    if "optim" not in _root_:  # Hydra checks the type of the value before there is a model
        return OmegaConf.create({})
    own = {key: text for key, text in ranges.items() if OmegaConf.select(_root_, key) is not None}
    return OmegaConf.create({"optim.lr": ranges.get(_root_.optim.name, ranges["adam"]), **own})


def _devices_to_request(devices: Any) -> int:
    if not isinstance(devices, int) or devices < 1:
        raise InputError("launcher=slurm asks for trainer.devices, so give that as a number.")
    return devices


OmegaConf.register_new_resolver("choices", _choices, replace=True)
OmegaConf.register_new_resolver("search_space", _search_space, replace=True)
OmegaConf.register_new_resolver(
    "cores_to_request", lambda n: 2 * _devices_to_request(n), replace=True
)
OmegaConf.register_new_resolver(
    "gpus_to_request",
    lambda kind, n: None if kind == "cpu" else _devices_to_request(n),
    replace=True,
)
OmegaConf.register_new_resolver("sqlite_in", _sqlite_in, replace=True)
# Cached, because Hydra hands the cache to jobs in other processes, whose arguments differ.
OmegaConf.register_new_resolver("sweep_dir", _sweep_dir, use_cache=True, replace=True)
