"""Whether float32 products may be rounded to TF32, set through torch's `fp32_precision` alone."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import torch


@contextmanager
def float32_precision(mode: Literal["ieee", "tf32"]) -> Iterator[None]:
    """Run a GPU's matrix products, convolutions and RNNs in this mode, and a CPU's in IEEE.

    It overrides either of torch's two interfaces, and puts back what it found. Inside, the older
    one cannot be read where it disagrees. Lightning reads it when it sets up a recent GPU, so enter
    "tf32" after that, as in a callback's `setup`, and not around `Trainer.fit`.
    """
    backends: Any = torch.backends
    cuda, cudnn, onednn = backends.cuda, backends.cudnn, backends.mkldnn
    # A setting reads as its parent's unless it has its own value. Parents go first, so that only
    # own values are replaced, and the others still follow their parents afterwards.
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
