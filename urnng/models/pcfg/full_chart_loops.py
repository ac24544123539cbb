"""The inside and outside passes of `full_chart_cpu.py`, for sentences that share a grammar.

A span's pooled children are the sum, over its splits, of the outer product of the two children's
values, so they take A times as much memory as its own values. They are computed for a few spans at
a time, and again in the outside pass, because that is quicker than fetching them from memory.
"""

import math
from typing import Any

from urnng.compute.jit import Array, exp, kernel
from urnng.compute.tiles import multiply, scale, transpose
from urnng.models.pcfg.chart import NEGLIGIBLE


@kernel
def _weigh(scales: Array, i: int, j: int, weights: Array) -> float:
    """Write each split's weight relative to the best split, and return the best one's log-scale."""
    best = scales[i, i + 1] + scales[i + 1, j]
    for k in range(i + 2, j):
        best = max(best, scales[i, k] + scales[k, j])
    for k in range(i + 1, j):
        weights[k] = exp(max(scales[i, k] + scales[k, j] - best, scales.dtype.type(NEGLIGIBLE)))
    return best


@kernel
def inside(tables: Any, groups: Array, spans: Array, chart: Any, scratch: Any) -> None:
    """Fill in the chart, whose scales must start out holding the bias.

    `groups` has the boundaries that cut `spans` into groups of one width. The rule tables are
    [..., child, parent].
    """
    inner, first, last, pairs = tables
    values, scales, peaks = chart
    weights, lefts, rights, sums, pooled, flat, _ = scratch
    for group in range(len(groups) - 1):
        own = spans[groups[group] : groups[group + 1]]
        count, width = len(own), own[0, 2] - own[0, 1]
        for n in range(count):
            b, i, j = own[n, 0], own[n, 1], own[n, 2]
            scales[b, i, j] += _weigh(scales[b], i, j, weights)
            if width == 2:
                scale(pairs[i, b], weights[i + 1], sums[n])
                continue
            for k in range(i + 2, j):
                scale(values[b, i, k], weights[k], lefts[k])
            scale(values[b, i + 1, j], weights[i + 1], rights[0])
            multiply(rights[:1], first[i, b], sums[n : n + 1], False)
            multiply(lefts[j - 1 : j], last[j - 1, b], sums[n : n + 1], True)
            if width > 3:
                multiply(lefts[i + 2 : j - 1].T, values[b, i + 2 : j - 1, j], pooled[n], False)
        if width > 3:
            multiply(flat[:count], inner, sums[:count], True)
        for n in range(count):
            b, i, j, peak = own[n, 0], own[n, 1], own[n, 2], sums[n, 0]
            for value in sums[n]:
                peak = max(peak, value)
            peaks[b, i, j] = peak
            scales[b, i, j] += math.log(peak)
            scale(sums[n], values.dtype.type(1) / peak, values[b, i, j])


@kernel
def outside(
    tables: Any, groups: Array, spans: Array, chart: Any, scratch: Any, gradients: Any
) -> None:
    """Propagate the values' gradient from the widest spans down, and add to the rules' gradient.

    `gradients` is `(d_values, d_edges, d_inner)`. `d_edges` [2, B, N+1, N+1, A] gets the gradient
    of each span's first split and of its last, before their weights are applied. `d_inner`, for the
    rules with two phrases as children, is skipped if it has no rows. The rule tables are
    [..., parent, child].
    """
    inner, first, last = tables
    values, scales, peaks = chart
    weights, lefts, rights, d_sums, pooled, flat, turned = scratch
    d_values, d_edges, d_inner = gradients
    for group in range(len(groups) - 2, -1, -1):
        own = spans[groups[group] : groups[group + 1]]
        count, width = len(own), own[0, 2] - own[0, 1]
        for n in range(count):
            b, i, j = own[n, 0], own[n, 1], own[n, 2]
            scale(d_values[b, i, j], values.dtype.type(1) / peaks[b, i, j], d_sums[n])
        if width > 3:
            multiply(d_sums[:count], inner, flat[:count], False)
        for n in range(count):
            b, i, j = own[n, 0], own[n, 1], own[n, 2]
            _weigh(scales[b], i, j, weights)
            scale(d_sums[n], weights[i + 1], d_edges[0, b, i, j])
            if width == 2:
                continue
            scale(d_sums[n], weights[j - 1], d_edges[1, b, i, j])
            multiply(d_edges[0, b, i, j : j + 1], first[i, b], d_values[b, i + 1, j : j + 1], True)
            multiply(d_edges[1, b, i, j : j + 1], last[j - 1, b], d_values[b, i, j - 1 : j], True)
            if width == 3:
                continue
            for k in range(i + 2, j - 1):
                scale(values[b, i, k], weights[k], lefts[k])
                scale(values[b, k, j], weights[k], rights[k])
            middle = slice(i + 2, j - 1)
            transpose(pooled[n], turned)
            multiply(rights[middle], turned, d_values[b, i, middle], True)
            multiply(lefts[middle], pooled[n], d_values[b, middle, j], True)
            if len(d_inner):  # overwrite the pooled children's gradient with their values
                multiply(lefts[middle].T, values[b, middle, j], pooled[n], False)
        if width > 3 and len(d_inner):
            multiply(d_sums[:count].T, flat[:count], d_inner, True)


@kernel
def edge_gradients(values: Array, d_edges: Array, d_first: Array, d_last: Array) -> None:
    """Write the gradients [N, B, parent, child] of each word's tables as a first and last child.

    Each is a sum over the spans that the word begins, or ends.
    """
    for i in range(len(d_first)):
        for b in range(len(values)):
            before = max(i - 1, 0)
            multiply(d_edges[0, b, i, i + 3 :].T, values[b, i + 1, i + 3 :], d_first[i, b], False)
            multiply(d_edges[1, b, :before, i + 1].T, values[b, :before, i], d_last[i, b], False)


@kernel
def transposes(matrices: Array, out: Array) -> None:
    """Write the transpose of each matrix [I, B, rows, columns] to `out`."""
    for i in range(matrices.shape[0]):
        for b in range(matrices.shape[1]):
            transpose(matrices[i, b], out[i, b])
