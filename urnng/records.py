"""What a run records in its folder, which both training and `urnng report` go by."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from urnng.errors import InputError

SETTINGS, METRICS, FAILURE = "settings.json", "metrics.json", "failure.json"
STAGES = "stages"  # the folder of a pipeline's earlier runs
# The starts of the keys that change no weight and no figure.
INCIDENTAL = (
    "run_dir",
    "logger.",
    "checkpoint_minutes",
    "trainer.enable_",
    "trainer.log_every_n_steps",
    "trainer.profiler",
)
FINGERPRINT = "data_fingerprint"
PARENT = "init_from_recipe"  # a digest of the settings of the run started from, less its seed
# Keys that a resumed run may raise.
LIMITS = ("trainer.max_epochs", "trainer.max_steps", "trainer.max_time")


def flattened(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        nested = isinstance(value, Mapping)
        flat.update(flattened(value, f"{prefix}{key}.") if nested else {prefix + key: value})
    return flat


def binding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that make a run what it is, by dotted key."""
    return {k: v for k, v in flattened(settings).items() if not k.startswith(INCIDENTAL)}


def read_record(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path}: this file is damaged or missing ({error}).") from None
