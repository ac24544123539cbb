"""Scores every span by Linear(Dropout(LayerNorm(ReLU(u[j] - u[i] + bias)))).

On a CPU the spans' hidden vectors are never stored: the backward pass computes them again, and
their dropout masks too, which are hashes of a seed and each value's position.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from urnng.compute.jit import Array, host, scratch_like, substream, vector_kernel

EPSILON = 1e-5  # LayerNorm's
DEVICE_CHUNK = 2**27  # hidden units held at once on a GPU, when no gradient is needed


@vector_kernel
def _draw_mask(key: Any, rate: float, out: Array) -> None:
    """Fill `out` with a dropout mask of 0 and 1 / (1 - rate), using MurmurHash3's finaliser."""
    u = np.uint32
    base, bound, scale = u(key), u(rate * 2.0**32), out.dtype.type(1 / (1 - rate))
    for d in range(len(out)):
        x = u(base + u(d) * u(0x9E3779B9))
        x = u(u(x ^ (x >> u(16))) * u(0x85EBCA6B))
        x = u(u(x ^ (x >> u(13))) * u(0xC2B2AE35))
        out[d] = scale if u(x ^ (x >> u(16))) >= bound else out.dtype.type(0)


@vector_kernel
def _normalised(start: Array, end: Array, bias: Array, out: Array) -> tuple[Any, Any]:
    """Write the ReLU's output; return its mean and inverse deviation."""
    real = out.dtype.type
    total = real(0)
    for d in range(len(out)):
        value = end[d] - start[d] + bias[d]
        out[d] = real(0) if value < real(0) else value
        total += out[d]
    mean, squares = total / real(len(out)), real(0)
    for d in range(len(out)):
        squares += (out[d] - mean) * (out[d] - mean)
    return mean, real(1) / np.sqrt(squares / real(len(out)) + real(EPSILON))


@vector_kernel
def _forward(u: Array, weights: Array, lengths: Array, rate: float, seed: int) -> Array:
    bias, gain, shift = weights[0], weights[1], weights[2]
    size = u.shape[1]
    scores = np.zeros((len(u), size, size), u.dtype)
    hidden, mask = scratch_like(bias), scratch_like(bias)
    mask[:] = 1
    for b in range(len(u)):
        for i in range(lengths[b]):
            for j in range(i + 1, lengths[b] + 1):
                mean, scale = _normalised(u[b, i], u[b, j], bias, hidden)
                if rate > 0:
                    _draw_mask(substream(seed, (b * size + i) * size + j), rate, mask)
                total = u.dtype.type(0)
                for d in range(len(bias)):
                    total += mask[d] * ((hidden[d] - mean) * scale * gain[d] + shift[d])
                scores[b, i, j] = total
    return scores


@vector_kernel
def _backward(
    u: Array, weights: Array, lengths: Array, rate: float, seed: int, d_scores: Array
) -> tuple[Array, Array]:
    real, size = u.dtype.type, u.shape[1]
    d_u, d_weights = np.zeros_like(u), scratch_like(weights)
    bias, gain = weights[0], weights[1]
    d_bias, d_gain, d_shift = d_weights[0], d_weights[1], d_weights[2]
    hidden, mask, d_hidden = scratch_like(bias), scratch_like(bias), scratch_like(bias)
    mask[:] = 1
    for b in range(len(u)):
        for i in range(lengths[b]):
            for j in range(i + 1, lengths[b] + 1):
                slope = d_scores[b, i, j]
                if abs(slope) < 1e-30:  # its products would be subnormal, which is slow
                    continue
                mean, scale = _normalised(u[b, i], u[b, j], bias, hidden)
                if rate > 0:
                    _draw_mask(substream(seed, (b * size + i) * size + j), rate, mask)
                plain, weighted = real(0), real(0)
                for d in range(len(bias)):
                    normal, passed = (hidden[d] - mean) * scale, slope * mask[d]
                    d_gain[d] += passed * normal
                    d_shift[d] += passed
                    d_hidden[d] = passed * gain[d]
                    plain += d_hidden[d]
                    weighted += d_hidden[d] * normal
                plain, weighted = plain / real(len(bias)), weighted * scale / real(len(bias))
                for d in range(len(bias)):
                    value = scale * (d_hidden[d] - plain - (hidden[d] - mean) * weighted)
                    d_hidden[d] = value if hidden[d] > real(0) else real(0)
                d_start, d_end = d_u[b, i], d_u[b, j]
                for d in range(len(bias)):
                    d_bias[d] += d_hidden[d]
                    d_start[d] -= d_hidden[d]
                    d_end[d] += d_hidden[d]
    return d_u, d_weights


class _CpuSpanScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, u: Tensor, weights: Tensor, lengths: Array, rate: float) -> Tensor:
        ctx.save_for_backward(u, weights)
        ctx.rest = lengths, rate, int(torch.randint(2**62, ())) if rate else 0
        return torch.from_numpy(_forward(host(u), host(weights), *ctx.rest))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_scores: Tensor) -> tuple[Tensor | None, ...]:
        u, weights = ctx.saved_tensors
        lengths, rate, seed = ctx.rest
        d_u, d_weights = _backward(host(u), host(weights), lengths, rate, seed, host(d_scores))
        return torch.from_numpy(d_u), torch.from_numpy(d_weights), None, None


def _torch_span_scores(u: Tensor, weights: Tensor, rate: float) -> Tensor:
    bias, gain, shift = weights
    ends = (u + bias)[:, None]
    rows = []
    for starts in u.split(max(1, DEVICE_CHUNK // u.numel()), dim=1):
        hidden = F.layer_norm((ends - starts[:, :, None]).relu(), bias.shape, gain, shift, EPSILON)
        rows.append(F.dropout(hidden, rate).sum(-1))
    return torch.cat(rows, dim=1)


def span_scores(
    u: Tensor, bias: Tensor, gain: Tensor, shift: Tensor, lengths: Array, dropout: float
) -> Tensor:
    """Map boundaries u [B, N+1, D] to scores [B, N+1, N+1]; only i < j <= length is meaningful.

    `gain` and `shift` [D] are LayerNorm's, already multiplied by the output layer's weight.
    """
    weights = torch.stack([bias, gain, shift])
    if u.is_cpu:
        return _CpuSpanScores.apply(u, weights, lengths, float(dropout))
    return _torch_span_scores(u, weights, dropout)
