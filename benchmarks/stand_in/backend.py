"""Makes the stand-in known to torch."""

from functools import cache, partial
from typing import Any

import torch
from torch.optim import optimizer
from torch.utils import _foreach_utils, backend_registration

from . import recurrent
from .tensors import NAME, DeviceTensor, Generator, copy, dispatch

_FACTORIES = ["empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step"]
_RNNS = [f"{cell}.{form}" for cell in ("lstm", "gru", "rnn_tanh") for form in ("input", "data")]
_libraries: list[torch.library.Library] = []  # a registration lasts as long as its library


class _Module(backend_registration._DummyBackendModule):
    """`torch.standin`. Its random numbers are the host's."""

    def get_amp_supported_dtype(self) -> list[torch.dtype]:
        return [torch.bfloat16, torch.float16]

    def get_rng_state(self, device: Any = None) -> torch.Tensor:
        return torch.get_rng_state()

    def set_rng_state(self, state: torch.Tensor, device: Any = None) -> None:
        torch.set_rng_state(state)


def _operator(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


@cache
def register() -> torch.device:
    """Add the device to this process, for good."""
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Module())
    aten, everything = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    _libraries.extend([aten, everything])
    for name in _FACTORIES:
        aten.impl(name, partial(dispatch, _operator(name)), "PrivateUse1")
    aten.impl("_copy_from", lambda source, to, *rest: copy(to, source, *rest), "PrivateUse1")
    for name in _RNNS:
        aten.impl(name, partial(recurrent.run, _operator(name)), "AutogradPrivateUse1")
    # Under autocast only the library's own products are lowered.
    everything.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")

    # As on CUDA, optimisers and clipping take many tensors at once.
    optimizer._foreach_supported_types.append(DeviceTensor)
    _foreach_utils._foreach_supported_types.append(DeviceTensor)
    torch.Generator = Generator
    return torch.device(NAME, 0)
