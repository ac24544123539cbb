"""The settings that `python train.py` would use, for a module that is built in Python."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

from hydra import compose, initialize_config_dir, version
from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import JobRuntime
from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf, open_dict

from lightning_modules.build import refuse_unused_keys
from lightning_modules.optim.optimisation import Optimisation
from lightning_modules.saving import is_plain
from urnng.arguments import Whole, checked_value, refuse_unknown
from urnng.errors import InputError
from urnng.models.network import Network
from urnng.system.packaged import CONF

_SECTIONS = ("model", "objective", "optim", "evaluation")


def _composed(choices: Mapping[str, str]) -> DictConfig:
    """Compose the packaged configs with these choices, leaving the caller's Hydra state intact."""
    for group, choice in choices.items():
        refuse_unknown([choice], [p.stem for p in (CONF / group).glob("*.yaml")], f"{group}=")
    theirs, base = GlobalHydra.instance().hydra, version.VersionBase.instance().version_base
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(CONF), JobRuntime().get("name"), version_base="1.3"):
            overrides = [f"{group}={choice}" for group, choice in choices.items()]
            return compose("config", overrides, return_hydra_config=True)
    finally:
        GlobalHydra.instance().hydra = theirs
        version.VersionBase.instance().version_base = base


def _takes(target: Any, name: str) -> bool:
    return name in inspect.signature(target).parameters


def default_settings(objective: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return train.py's defaults for an objective class, changed by `for_data`'s keywords."""
    given = dict(given)
    family = given.pop("model") if isinstance(given.get("model"), type) else None
    groups = [g for g in ("model", "size", "recipe") if isinstance(given.get(g), str)]
    config = _composed({"model": objective.default_model} | {g: given.pop(g) for g in groups})
    if config.model.name == "rnng_urnng":
        raise InputError(f"model={config.model.name} starts from a model, so it needs train.py.")
    network: Any = family or get_class(config.model._target_)
    shipped = get_class(config.objective._target_)
    # Lightning's seed_everything leaves its seed here.
    seed = given.pop("seed", int(os.environ.get("PL_GLOBAL_SEED", config.seed)))

    changes = {s: dict(given.pop(s)) for s in (*_SECTIONS, "size") if type(given.get(s)) is dict}
    if "optimizer" in given:  # `name` alone would not say of what
        changes.setdefault("optim", {})["name"] = given.pop("optimizer")
    owners = {"model": network, "objective": objective, "optim": Optimisation}
    for name, value in given.items():
        owner = next((section for section, kind in owners.items() if _takes(kind, name)), None)
        if owner is None and name not in config.objective:
            known = [key for kind in owners.values() for key in inspect.signature(kind).parameters]
            refuse_unknown([name], known, "")
        changes.setdefault(owner or "objective", {})[name] = value
    with open_dict(config):  # merge before resolving, so that interpolated keys see the changes
        plain = {s: {k: v for k, v in keys.items() if is_plain(v)} for s, keys in changes.items()}
        config.merge_with(plain)

    settings: dict[str, Any] = {"seed": checked_value(Whole, seed, "seed")}
    settings["init_frequencies"] = config.init_frequencies
    settings["recipe"] = config.hydra.runtime.choices.recipe
    for section in _SECTIONS:
        settings[section] = OmegaConf.to_container(config[section], resolve=True)
    if family is not None:
        settings["model"] = {k: v for k, v in settings["model"].items() if _takes(family, k)}
    passes_on = any(
        p.kind is p.VAR_KEYWORD for p in inspect.signature(objective).parameters.values()
    )
    if not (passes_on and issubclass(objective, shipped)):
        settings["objective"] = {
            key: value for key, value in settings["objective"].items() if _takes(objective, key)
        }
    for section, target in [("model", network), ("objective", objective)]:
        settings[section] |= changes.get(section, {}) | {"_target_": target}
    settings["optim"] |= changes.get("optim", {})
    if not (issubclass(network, Network) and hasattr(network, objective.network_method)):
        raise InputError(
            f"{objective.__name__} cannot train a {network.__name__}. Choose another model=, or "
            f"use {shipped.__name__}.for_data."
        )
    refuse_unused_keys(settings, [f"optim.{key}" for key in changes.get("optim", ())])
    return settings
