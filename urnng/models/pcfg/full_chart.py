"""The inside pass of a grammar that has a rule for every pair of children, on any device.

Its cost there is the number of operators, so the backward pass is written by hand. It takes each
width in a few batched products, and each table's gradient in one at the end.

Values are scaled and stored as in `chart.py`. They have one more entry, which is 1 for a single
word, so that pooling a span's splits also weighs the two that have a word as a child.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from urnng.compute.jit import Array, upload
from urnng.models.pcfg.chart import NEGLIGIBLE, apply, children, row


def _together(one: Tensor, other: Tensor) -> Tensor:
    """Two like slices of a tensor as one view [2, ...], which a single operator can take."""
    offset = one.storage_offset()
    return one.as_strided((2, *one.shape), (other.storage_offset() - offset, *one.stride()), offset)


def _by_grammar(spans: Tensor, grammars: int) -> Tensor:
    """View [spans, B, X] as [1, spans B, X], or as [B, spans, X] if each has its own grammar."""
    return spans.view(-1, grammars, spans.shape[2]).transpose(0, 1)


def _edges(pooled: Tensor) -> tuple[Tensor, Tensor]:
    """Of [..., A+1, A+1], the phrases [..., A] after a first word, and those before a last one."""
    return pooled[..., -1, :-1], pooled[..., :-1, -1]


def _add_products(total: Tensor, left: Tensor, right: Tensor) -> None:
    """Add a product for each span [starts, B, ...], in place."""
    total.view(-1, *total.shape[2:]).baddbmm_(left.flatten(0, 1), right.flatten(0, 1))


class _Spans:
    """Numbers the spans of two or more words, by width and then by start."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.firsts = np.cumsum([0, 0, 0, *range(length - 1, 0, -1)])  # by width
        self.count = int(self.firsts[-1])

    def of(self, width: int) -> slice:
        return slice(*self.firsts[width : width + 2].tolist())

    def at_edges(self) -> Array:
        """[2, N, N-2]: each word's span of each width from 3, as its first word and as its last.

        Where there is none it has span 0, for which nothing is pooled.
        """
        word, width = np.ogrid[: self.length, 3 : self.length + 1]
        starts = np.stack(np.broadcast_arrays(word, word + 1 - width))
        return (self.firsts[width] + starts) * ((starts >= 0) & (starts + width <= self.length))


class _FullChart(torch.autograd.Function):
    """Takes the inner rules [G, A, A, A], each word's as a left child and as a right one
    [N, B, A, A], and the values [N-1, B, A] of the spans of two words.
    """

    @staticmethod
    def forward(
        ctx: Any,
        inner: Tensor,
        first: Tensor,
        last: Tensor,
        pairs: Tensor,
        bias: Tensor | None,
        lengths: Array,
    ) -> tuple[Tensor, Tensor]:
        (length, sentences, count, _), grammars = first.shape, len(inner)
        spans, first, last = _Spans(length), first.contiguous(), last.contiguous()
        inner = F.pad(inner, (0, 1, 0, 1)).flatten(2)
        values = pairs.new_zeros(2, length, sentences, length, count + 1)
        scales = pairs.new_zeros(2, length, sentences, length)
        _together(*row(values, 1))[..., -1].fill_(1)
        kept = any(ctx.needs_input_grad[:3])  # for the tables' gradients
        pooled = pairs.new_empty(spans.count if kept else length, sentences, count + 1, count + 1)
        pooled[0].zero_()
        peaks, all_weights = pairs.new_empty(spans.count, sentences, 1), []
        for width in range(2, length + 1):
            own, sums, scale = spans.of(width), pairs, None
            if width > 2:
                weights = torch.add(*children(scales, width))
                scale = weights.amax(2, True)
                weights -= scale
                weights = (weights.clamp_(min=NEGLIGIBLE) if weights.is_cpu else weights).exp_()
                all_weights.append(weights[..., None])
                lefts, rights = children(values, width)
                pool = pooled[own] if kept else pooled[: len(weights)]
                torch.matmul((lefts * all_weights[-1]).mT, rights, out=pool)
                sums = _by_grammar(pool.flatten(2), grammars) @ inner.mT
                sums = sums.transpose(0, 1).contiguous().view(-1, sentences, count)
                after, before = _edges(pool)
                _add_products(sums[..., None], first[: len(sums)], after[..., None])
                _add_products(sums[..., None], last[width - 1 :], before[..., None])
            peak = torch.amax(sums, 2, True, out=peaks[own])
            torch.div(
                sums.expand(2, -1, -1, -1), peak, out=_together(*row(values, width))[..., :-1]
            )
            log_peak = peak.log()[..., 0]
            if bias is not None:
                log_peak += bias.diagonal(width, 1, 2).t()
            both = _together(*row(scales, width))
            torch.add(log_peak.expand_as(both), 0 if scale is None else scale[..., 0], out=both)
        [ends] = upload(pairs.device, np.arange(sentences) * length + lengths - 1)
        ctx.save_for_backward(inner, first, last, values, pooled, peaks, ends, *all_weights)
        scale = scales[0, 0].flatten().index_select(0, ends)
        ctx.mark_non_differentiable(scale)
        return values[0, 0].flatten(0, 1)[:, :-1].index_select(0, ends), scale

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_wholes: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        inner, first, last, values, pooled, peaks, ends, *all_weights = ctx.saved_tensors
        (length, sentences, count, _), grammars = first.shape, len(inner)
        spans, d_values = _Spans(length), torch.zeros_like(values)
        d_values[0, 0].flatten(0, 1)[:, :-1].index_copy_(0, ends, d_wholes)
        d_sums = values.new_empty(spans.count, sentences, count)
        for width in range(length, 1, -1):
            own = spans.of(width)
            d = torch.add(*row(d_values[..., :-1], width), out=d_sums[own]).div_(peaks[own])
            if width == 2:
                break
            d_pool = (_by_grammar(d, grammars) @ inner).transpose(0, 1).contiguous()
            d_pool = d_pool.view(-1, sentences, count + 1, count + 1)
            d_after, d_before = _edges(d_pool)
            _add_products(d_after[:, :, None], d[:, :, None], first[: len(d)])
            _add_products(d_before[:, :, None], d[:, :, None], last[width - 1 :])
            lefts, rights = _together(*children(values, width)) * all_weights[width - 3]
            d_lefts, d_rights = children(d_values, width)
            _add_products(d_lefts, rights, d_pool.mT)
            _add_products(d_rights, lefts, d_pool)
        d_bias = None
        if ctx.needs_input_grad[4]:
            d_bias = values.new_zeros(sentences, length + 1, length + 1)
            for width in range(2, length + 1):
                own = spans.of(width)
                shares = row(values, width)[0][..., :-1] * d_sums[own] * peaks[own]
                d_bias.diagonal(width, 1, 2).copy_(shares.sum(2).t())
        d_pairs, wider = d_sums[spans.of(2)], slice(length - 1, None)
        if not any(ctx.needs_input_grad[:3]):
            return None, None, None, d_pairs, d_bias, None
        d_inner = _by_grammar(d_sums[wider], grammars).mT @ _by_grammar(
            pooled[wider].flatten(2), grammars
        )
        d_inner = d_inner.unflatten(2, (count + 1, -1))[..., :-1, :-1]
        d_edges = []
        for numbers, edge in zip(
            upload(values.device, *spans.at_edges()), _edges(pooled), strict=True
        ):
            d_edges.append(d_sums[numbers].permute(0, 2, 3, 1) @ edge[numbers].transpose(1, 2))
        return d_inner, *d_edges, d_pairs, d_bias, None


def wholes(
    rules: Tensor, words: Tensor, bias: Tensor | None, lengths: Array
) -> tuple[Tensor, Tensor]:
    """Only a span's first and last splits can have a preterminal, so those go separately."""
    count = rules.shape[1]
    sizes = [count, words.shape[2]]
    (inner, last), (first, both) = (part.split(sizes, 3) for part in rules.split(sizes, 2))

    def beside_word(table: Tensor) -> Tensor:
        return apply(words, table.flatten(2)).unflatten(2, (count, -1))

    first, last = beside_word(first.transpose(1, 2)), beside_word(last.permute(0, 3, 1, 2))
    pairs = (beside_word(both.transpose(1, 2))[:-1] * words[1:, :, None]).sum(3)
    return _FullChart.apply(inner, first, last, pairs, bias, lengths)
