"""The inside algorithm's sum over split points, for grammars that draw each child independently.

Values are probabilities, not logarithms, so that rules can be applied as matrix products. To avoid
underflow, each span's values are divided by their maximum. The logarithm of that scale is stored
beside them, and is treated as a constant by the backward pass.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from urnng.compute.jit import Array, host, vector_kernel
from urnng.compute.products import project

NEGLIGIBLE = -40.0  # floor on a split's log-weight relative to the best, to avoid subnormals


@vector_kernel
def _pool(values: Array, weights: Array, out: Array) -> None:
    lefts, rights = values[0], values[1]
    starts, sentences, splits = weights.shape
    offset = rights.shape[2] - splits
    for b in range(sentences):
        for i in range(starts):
            total = out[i, b]
            for k in range(splits):
                left, right = lefts[i, b, k], rights[i + splits, b, offset + k]
                weight = weights[i, b, k]
                for p in range(len(total)):
                    total[p] += weight * left[p] * right[p]


@vector_kernel
def _spread(values: Array, weights: Array, d_out: Array, d_values: Array) -> None:
    lefts, rights, d_lefts, d_rights = values[0], values[1], d_values[0], d_values[1]
    starts, sentences, splits = weights.shape
    offset = rights.shape[2] - splits
    for b in range(sentences):
        for i in range(starts):
            d = d_out[i, b]
            for k in range(splits):
                left, right = lefts[i, b, k], rights[i + splits, b, offset + k]
                d_left, d_right = d_lefts[i, b, k], d_rights[i + splits, b, offset + k]
                weight = weights[i, b, k]
                for p in range(len(d)):
                    d_left[p] += weight * d[p] * right[p]
                for p in range(len(d)):
                    d_right[p] += weight * d[p] * left[p]


def apply(values: Tensor, matrix: Tensor) -> Tensor:
    """Multiply values [starts, B, in] by one matrix [1, in, out], or by each sentence's own."""
    if len(matrix) > 1:
        return (values.transpose(0, 1) @ matrix).transpose(0, 1)
    return project(values.flatten(0, 1), matrix.squeeze(0)).unflatten(0, values.shape[:2])


def children(pair: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Return views of the left and right children [starts, B, splits, ...] of a width's spans.

    `pair` [2, N, B, N, ...] is laid out as `Chart` describes.
    """
    length = pair.shape[1]
    return pair[0, : length - width + 1, :, : width - 1], pair[1, width - 1 :, :, 1 - width :]


def row(pair: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Return views of a width's spans [starts, B, ...]: as left children, and as right children."""
    length = pair.shape[1]
    return pair[0, : length - width + 1, :, width - 1], pair[1, width - 1 :, :, -width]


class Chart:
    """The inside chart, which is filled one span width at a time.

    Each span has P values as a left child and P as a right child. A wider span's value p is the
    sum, over its splits, of the left child's value p times the right child's.

    Left children are stored by start and width, and right children by end and decreasing width. The
    two sides of all of a span's splits are then slices that line up.
    """

    def __init__(self, length: int, sentences: int, size: int, like: Tensor) -> None:
        self.fused = like.is_cpu
        self.values = like.new_empty(2, length, sentences, length, size)
        self.scales = like.new_empty(2, length, sentences, length)
        self.gradients: Tensor | None = None
        self.width = 1
        self.scale = like.new_zeros(length, sentences)  # of the spans of `width`

    def widen(self, left: Tensor, right: Tensor) -> Tensor:
        """Store the current width's values [starts, B, P] as left and as right children.

        Return the values [starts - 1, B, P] of the spans that are one word wider.
        """
        return _Widen.apply(self, left, right)

    def add_bias(self, values: Tensor, bias: Tensor | None) -> Tensor:
        """Add a bias [B, N+1, N+1] to the widest spans' log-scales, and return their `values`."""
        if bias is None:
            return values
        own = bias.diagonal(self.width, 1, 2).t()
        self.scale = self.scale + own.detach()
        # Scales are constants, so the bias gets its gradient through a factor of 1.
        return values * (own - own.detach()).exp()[..., None] if own.requires_grad else values


class _Widen(torch.autograd.Function):
    """`Chart.widen`, with a backward pass that accumulates gradients in the chart.

    Each width depends on the one before, so autograd visits the widest first, and a width's
    gradients are complete by the time that it is reached.
    """

    @staticmethod
    def forward(ctx: Any, chart: Chart, left: Tensor, right: Tensor) -> Tensor:
        width, peaks = chart.width, []
        stores = zip(row(chart.values, width), row(chart.scales, width), strict=True)
        for given, (values, scales) in zip((left, right), stores, strict=True):
            peaks.append(given.amax(2, True) if width > 1 else torch.ones_like(given[..., :1]))
            torch.div(given, peaks[-1], out=values)
            torch.add(chart.scale, peaks[-1][..., 0].log(), out=scales)
        chart.width += 1
        log_weights = torch.add(*children(chart.scales, width + 1))
        chart.scale = log_weights.amax(2)
        weights = log_weights.sub_(chart.scale[..., None]).clamp_(min=NEGLIGIBLE).exp_()
        ctx.saved = chart, width, peaks, weights
        if chart.fused:
            pooled = torch.zeros_like(left[1:], memory_format=torch.contiguous_format)
            _pool(host(chart.values), host(weights), host(pooled))
            return pooled
        lefts, rights = children(chart.values, width + 1)
        return (lefts * weights[..., None] * rights).sum(2)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d: Tensor) -> tuple[None, Tensor, Tensor]:
        chart, width, peaks, weights = ctx.saved
        if chart.gradients is None:
            chart.gradients = torch.zeros_like(chart.values)
        if chart.fused:
            _spread(host(chart.values), host(weights), host(d), host(chart.gradients))
        else:
            lefts, rights = children(chart.values, width + 1)
            slopes = rights * d[:, :, None], lefts * d[:, :, None]
            for total, slope in zip(children(chart.gradients, width + 1), slopes, strict=True):
                total.addcmul_(slope, weights[..., None])
        d_left, d_right = row(chart.gradients, width)
        if width == 1:
            chart.gradients = None
        return None, d_left / peaks[0], d_right / peaks[1]
