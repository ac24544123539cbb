"""Controls whether float32 products may be rounded to TF32, through torch's `fp32_precision`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import torch


@contextmanager
def float32_precision(mode: Literal["ieee", "tf32"]) -> Iterator[None]:
    """Run a GPU's matrix products, convolutions and RNNs in this mode, and a CPU's in IEEE.

    torch has an older and a newer interface for this setting. This context manager overrides both,
    and restores the settings on exit. Inside it, reading the older interface fails if the two
    disagree. Lightning reads that one when it sets up a recent GPU, so enter "tf32" after that, as
    in a callback's `setup`, and not around `Trainer.fit`.
    """
    backends: Any = torch.backends
    cuda, cudnn, onednn = backends.cuda, backends.cudnn, backends.mkldnn
    # A setting inherits its parent's value unless it has its own. Set the parents first, so that
    # only the settings with their own value are changed, and the rest still inherit afterwards.
    wanted = [
        (backends, "none"),
        *((owner, mode) for owner in (cudnn, cuda.matmul, cudnn.conv, cudnn.rnn)),
        *((owner, "ieee") for owner in (onednn.matmul, onednn.conv, onednn.rnn)),
    ]
    with ExitStack() as undo:
        for owner, value in wanted:
            if (found := owner.fp32_precision) != value:
                undo.callback(setattr, owner, "fp32_precision", found)
                owner.fp32_precision = value
        yield
