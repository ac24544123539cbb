"""The settings that `python train.py` would use, for a module that is built in Python."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

from hydra.utils import get_class
from omegaconf import OmegaConf

from lightning_modules.build import refuse_unused_keys
from lightning_modules.optim.optimisation import Optimisation
from lightning_modules.saving import is_plain
from urnng.arguments import Whole, checked_value, refuse_unknown
from urnng.config import defaults
from urnng.errors import InputError
from urnng.models.network import Network

_SECTIONS = ("model", "objective", "optim", "evaluation")


def _takes(target: Any, name: str) -> bool:
    return name in inspect.signature(target).parameters


def _refuse_lost_keys(objective: Any, keys: set[str]) -> None:
    """Raise InputError if a subclass's constructor would not pass on its parent's settings."""
    taken = inspect.signature(objective).parameters
    passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    if not passes_on and (lost := sorted(keys - taken.keys())):
        raise InputError(
            f"{objective.__name__} would lose the recipe's {', '.join(lost)}. Give its __init__ "
            "**kwargs, and pass them on to super().__init__."
        )


def default_settings(objective: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return train.py's defaults for an objective class, changed by `for_data`'s keywords."""
    given = dict(given)
    family = given.pop("model") if isinstance(given.get("model"), type) else None
    groups = [g for g in ("model", "size", "recipe") if isinstance(given.get(g), str)]
    config = defaults(**{"model": objective.default_model} | {g: given.pop(g) for g in groups})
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
    # Merge before resolving, so that interpolated keys see the changes.
    plain = {s: {k: v for k, v in keys.items() if is_plain(v)} for s, keys in changes.items()}
    config.merge_with(plain)

    settings: dict[str, Any] = {"seed": checked_value(Whole, seed, "seed")}
    settings |= {"init_frequencies": config.init_frequencies, "recipe": config.recipe}
    for section in _SECTIONS:
        settings[section] = OmegaConf.to_container(config[section], resolve=True)
    if family is not None:
        settings["model"] = {k: v for k, v in settings["model"].items() if _takes(family, k)}
    if issubclass(objective, shipped):
        _refuse_lost_keys(objective, settings["objective"].keys() - {"_target_"})
    else:  # a key of the shipped objective may mean something else here
        settings["objective"] = {}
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
