"""Unsupervised recurrent neural network grammars.

`load` opens a trained model, which parses, scores and generates sentences. `TreeCRF` is a
distribution over binary trees that can be used by itself. A user's mistake raises `InputError`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from urnng.crf import TreeCRF
    from urnng.errors import InputError
    from urnng.model import load

__all__ = ["InputError", "TreeCRF", "load"]
_HOMES = {"InputError": "urnng.errors", "TreeCRF": "urnng.crf", "load": "urnng.model"}


def __getattr__(name: str) -> Any:
    """Import a name on first use, so that commands without a model never wait for torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'urnng' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
