"""Dropout that is fast on a CPU.

There its mask is a hash of a seed and each value's position. That is many times faster than torch's
random generator, and the backward pass can recompute the mask instead of storing it.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from urnng.compute.jit import Array, host, substream, vector_kernel


def draw_seed() -> int:
    """Return a random seed from torch's global generator."""
    return int(torch.randint(2**62, ()))


@vector_kernel
def draw_mask(key: Any, rate: float, out: Array) -> None:
    """Fill `out` with a dropout mask of 0 and 1 / (1 - rate), using MurmurHash3's finaliser."""
    u = np.uint32
    base, bound, scale = u(key), u(rate * 2.0**32), out.dtype.type(1 / (1 - rate))
    for d in range(len(out)):
        x = u(base + u(d) * u(0x9E3779B9))
        x = u(u(x ^ (x >> u(16))) * u(0x85EBCA6B))
        x = u(u(x ^ (x >> u(13))) * u(0xC2B2AE35))
        out[d] = scale if u(x ^ (x >> u(16))) >= bound else out.dtype.type(0)


@vector_kernel
def _mask_rows(rows: Array, rate: float, seed: int, out: Array) -> None:
    for index in range(len(rows)):
        row, masked = rows[index], out[index]
        draw_mask(substream(seed, index), rate, masked)
        for d in range(len(row)):
            masked[d] *= row[d]


class _Masked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, rate: float, seed: int) -> Tensor:
        ctx.mask = rate, seed
        out, shape = values.new_empty(values.shape), (-1, values.shape[-1])
        _mask_rows(host(values).reshape(shape), rate, seed, host(out).reshape(shape))
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Masked.apply(gradient, *ctx.mask), None, None


class Dropout(nn.Dropout):
    """`nn.Dropout`, with the hashed mask for float32 and float64 tensors on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and self.p and input.is_cpu and input.element_size() >= 4:
            return _Masked.apply(input, float(self.p), draw_seed())
        return super().forward(input)
