"""Opens a pickled torch module as plain data, so that none of its code runs."""

import io
import pickle
import warnings
from collections import OrderedDict
from collections.abc import Collection
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from urnng.errors import InputError


class Holder:
    """A stand-in for an object of one of the expected classes. It only stores the attributes."""

    dump_patches = False  # torch would write out the source that an old checkpoint carries

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.attributes = dict(state)

    def weights(self, prefix: str = "") -> dict[str, Tensor]:
        """Return the parameters of this module and its submodules, named as in a `state_dict`."""
        found = {prefix + name: value for name, value in self.attributes["_parameters"].items()}
        for name, module in self.attributes["_modules"].items():
            found |= module.weights(f"{prefix}{name}.")
        return found


def read_pickled(path: Path, classes: Collection[str]) -> Any:
    """Read a file that `torch.save` wrote, without running any code that it names.

    Each object of one of `classes`, given by dotted name, becomes a `Holder`. Apart from tensors
    and plain containers, any other class raises InputError.
    """
    stand_ins: dict[str, Any] = dict.fromkeys(classes, Holder) | {
        "collections.OrderedDict": OrderedDict,
        "__builtin__.set": set,
        "torch.Size": tuple,
        "torch._utils._rebuild_tensor_v2": lambda *given: torch._utils._rebuild_tensor(*given[:4]),
        "torch._utils._rebuild_parameter": lambda data, *_: data,
        "torch.nn.backends.thnn._get_thnn_function_backend": lambda: None,  # until torch 1.3
    }

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if f"{module}.{name}" not in stand_ins:
                asked = f"{module}.{name}"[:100]
                raise InputError(
                    f"{path}: refused, because it asks for {asked!r}, which is no part of the "
                    "checkpoints that can be imported. Nothing in it was run."
                )
            return stand_ins[f"{module}.{name}"]

    guarded = SimpleNamespace(
        __name__="guarded", Unpickler=Unpickler, load=lambda *a, **k: Unpickler(*a, **k).load()
    )
    # Both of these formats would bypass the unpickler. Given bytes in memory, torch does not try
    # to read a tar archive; given a function as `map_location`, it refuses TorchScript.
    content = io.BytesIO(path.read_bytes())
    try:
        with warnings.catch_warnings(action="ignore"):  # torch warns that a class's source changed
            return torch.load(content, lambda storage, _: storage, guarded, weights_only=False)
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(
            f"{path}: this is damaged, or not a file of torch.save ({type(error).__name__})."
        ) from None
