"""A linear layer tuned for grammars, which multiply tens of rows by thousands of columns."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from urnng.compute import products
from urnng.compute.jit import host
from urnng.compute.tiles import multiply, prefers_loops, product, turned
from urnng.compute.vectors import LANES

_MOST_ROWS = 128


class _Thin(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(rows, matrix)
        out = np.repeat(host(bias)[None], len(rows), 0)
        multiply(host(rows), host(matrix), out, True)
        return torch.from_numpy(out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        rows, matrix, d = map(host, (*ctx.saved_tensors, gradient))
        # Transpose the gradient and not the matrix, because the gradient is smaller.
        d_rows = turned(product(matrix, turned(d)))
        return tuple(map(torch.from_numpy, (d_rows, product(rows.T, d), d.sum(0))))


class Linear(products.Linear):
    """A linear layer that runs as one operator on a GPU, and picks a product by shape on a CPU."""

    def forward(self, rows: Tensor) -> Tensor:
        flat = rows.reshape(-1, rows.shape[-1])
        if not flat.is_cpu or len(flat) < LANES:
            return torch.addmm(self.bias, flat, self.weight).view(*rows.shape[:-1], -1)
        if prefers_loops(flat) and len(flat) <= _MOST_ROWS:
            return _Thin.apply(flat, self.weight, self.bias).view(*rows.shape[:-1], -1)
        return super().forward(rows)
