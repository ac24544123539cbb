"""A grammar's softmax over words, which returns only the columns of the words in a batch."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from urnng.compute.jit import Array, exp, host, vector_kernel
from urnng.compute.tiles import prefers_loops


@vector_kernel
def _forward(logits: Array, peaks: Array, ids: Array, log_totals: Array, out: Array) -> None:
    for tag in range(len(logits)):
        row, peak, total = logits[tag], peaks[tag], logits.dtype.type(0)
        for word in range(len(row)):
            total += exp(row[word] - peak)
        log_totals[tag] = math.log(total)
        for index in range(len(ids)):
            out[index, tag] = row[ids[index]] - peak - log_totals[tag]


@vector_kernel
def _backward(
    logits: Array, peaks: Array, ids: Array, factors: Array, d: Array, out: Array
) -> None:
    for tag in range(len(logits)):
        row, slopes, peak, factor = logits[tag], out[tag], peaks[tag], factors[tag]
        for word in range(len(row)):
            slopes[word] = factor * exp(row[word] - peak)
        for index in range(len(ids)):
            slopes[ids[index]] += d[index, tag]


class _Columns(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, ids: Tensor) -> Tensor:
        peaks, out = logits.amax(1), logits.new_empty(len(ids), len(logits))
        ctx.save_for_backward(*(saved := (logits, peaks, ids, torch.empty_like(peaks))))
        _forward(*map(host, (*saved, out)))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        logits, peaks, ids, log_totals, d = map(host, (*ctx.saved_tensors, gradient))
        out = np.empty_like(logits)
        _backward(logits, peaks, ids, -d.sum(0) * np.exp(-log_totals), d, out)
        return torch.from_numpy(out), None


def log_softmax_columns(logits: Tensor, ids: Tensor) -> Tensor:
    """Map logits [T, V] and words [M] to their log-probabilities [M, T]."""
    # The loops check no bounds, so a word beyond the table is left for torch to refuse.
    if prefers_loops(logits) and 0 <= ids.min() <= ids.max() < logits.shape[1]:
        return _Columns.apply(logits, ids)
    return logits.log_softmax(1).t().index_select(0, ids)
