"""The passes of `full_chart.py` as compiled loops, which stay in a CPU's cache and skip padding."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from urnng.compute.jit import Array, host
from urnng.compute.tiles import ROWS, multiply, product, turned
from urnng.models.pcfg import full_chart_loops as loops

_GROUP = 4 * ROWS  # spans that are multiplied by the two-phrase rules in one product


def _turned_each(matrices: Array) -> Array:
    """Swap the last two of four axes, and lay the result out by rows."""
    out = np.empty(matrices.swapaxes(2, 3).shape, matrices.dtype)
    loops.transposes(matrices, out)
    return out


def _spans(lengths: Array) -> tuple[Array, Array]:
    """List the spans of two or more words by width, and cut them into groups of one width.

    Return the groups' boundaries, and the spans as rows of (sentence, start, end).
    """
    places = np.arange(lengths.max() + 1)
    extra, sentence, start = np.nonzero(places[2:, None, None] + places <= lengths[:, None])
    rank = np.arange(len(extra)) - np.searchsorted(extra, extra)
    groups = np.append(np.flatnonzero(rank % _GROUP == 0), len(extra))
    return groups, np.stack([sentence, start, start + extra + 2], axis=1)


class _Pass:
    """The inside and outside passes over words [N, B, T] that share the rules [A, A+T, A+T]."""

    def __init__(self, rules: Array, words: Array, lengths: Array, bias: Array) -> None:
        (length, sentences, tags), count = words.shape, len(rules)
        self.words, self.lengths, self.order = words, lengths, _spans(lengths)
        self.inner = rules[:, :count, :count].reshape(count, -1)
        # A word's rows: as the left child of a phrase, then as the right child of any symbol.
        self.of_first = _turned_each(rules[None, :, count:, :count]).reshape(-1, tags)
        self.of_last = rules.reshape(-1, count + tags)[:, count:]
        flat, shape = words.reshape(-1, tags), (length, sentences, count, -1)
        self.first = product(flat, turned(self.of_first)).reshape(shape)
        self.last, self.both = np.split(
            product(flat, turned(self.of_last)).reshape(shape), [count], 3
        )
        pairs = np.einsum("nbat,nbt->nba", self.both[1:], words[:-1], order="C")
        scales = np.triu(bias, 2)
        self.chart = np.zeros((*bias.shape, count), bias.dtype), scales, np.empty_like(scales)
        tables = turned(self.inner), _turned_each(self.first), _turned_each(self.last), pairs
        loops.inside(tables, *self.order, self.chart, self._scratch())

    def _scratch(self) -> tuple[Array, ...]:
        _, size, _, count = (values := self.chart[0]).shape
        shapes = size, (size, count), (size, count), (_GROUP, count), (_GROUP, count, count)
        *vectors, pooled = (np.empty(shape, values.dtype) for shape in shapes)
        return *vectors, pooled, pooled.reshape(_GROUP, -1), np.empty_like(pooled[0])

    def wholes(self, table: Array) -> Array:
        return table[np.arange(len(table)), 0, self.lengths]

    def outside(self, d_wholes: Array, learn: bool) -> tuple[Array, Array, Array]:
        """Run the outside pass, and return the gradients that `loops.outside` describes."""
        values = self.chart[0]
        d_values, d_edges = np.zeros_like(values), np.zeros((2, *values.shape), values.dtype)
        d_values[np.arange(len(values)), 0, self.lengths] = d_wholes
        gradients = d_values, d_edges, np.zeros_like(self.inner if learn else self.inner[:0])
        tables = self.inner, self.first, self.last
        loops.outside(tables, *self.order, self.chart, self._scratch(), gradients)
        return gradients

    def learn(self, d_edges: Array, d_inner: Array, d_rules: Array) -> Array:
        """Write the rules' gradient, and return the words'."""
        words, (length, sentences, count, _) = self.words, self.first.shape
        d_first = np.empty_like(self.first)
        d_ending = np.empty((length, sentences, *d_rules.shape[:2]), words.dtype)
        d_last, d_both = np.split(d_ending, [count], 3)
        loops.edge_gradients(self.chart[0], d_edges, d_first, d_last)
        d_pairs = d_edges[0].diagonal(2, 1, 2).transpose(2, 0, 1)
        d_both[0] = 0
        np.multiply(d_pairs[..., None], words[:-1, :, None], out=d_both[1:])
        flat, firsts, endings = (
            a.reshape(length * sentences, -1) for a in (words, d_first, d_ending)
        )
        d_rules[:, :count, :count] = d_inner.reshape(count, count, count)
        of_first = product(firsts.T, flat).reshape(1, count, count, -1)
        loops.transposes(of_first, d_rules[None, :, count:, :count])
        multiply(endings.T, flat, d_rules.reshape(len(self.of_last), -1)[:, count:], False)
        d_words = product(firsts, self.of_first) + product(endings, self.of_last)
        d_words = d_words.reshape(words.shape)
        d_words[:-1] += (d_pairs[:, :, None] @ self.both[1:])[:, :, 0]
        return d_words


class _CpuFullChart(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, children: Tensor, words: Tensor, bias: Tensor | None, lengths: Array
    ) -> tuple[Tensor, Tensor]:
        (length, sentences, _), grammars = words.shape, len(children)
        if bias is None:
            bias = words.new_zeros(sentences, length + 1, length + 1)
        passes = []
        for index, rules in enumerate(host(children)):
            own = slice(index, None, grammars)
            passes.append(
                _Pass(rules, host(words[:, own]), lengths[own], host(bias[own].to(words)))
            )
        ctx.passes, ctx.shape = passes, children.shape
        values, scale = (_joined([p.wholes(p.chart[i]) for p in passes]) for i in range(2))
        ctx.mark_non_differentiable(scale)
        return values, scale

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_wholes: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        learn, passes = any(ctx.needs_input_grad[:2]), ctx.passes
        d_children = d_wholes.new_empty(ctx.shape) if learn else None
        d_words, d_bias = [], []
        for index, one in enumerate(passes):
            d_values, *rest = one.outside(host(d_wholes[index :: len(passes)]), learn)
            if d_children is not None:
                d_words.append(one.learn(*rest, host(d_children[index])))
            if ctx.needs_input_grad[2]:
                d_bias.append((one.chart[0] * d_values).sum(3))
        return d_children, _joined(d_words, 1), _joined(d_bias), None


def _joined(arrays: list[Array], axis: int = 0) -> Any:
    return torch.from_numpy(np.concatenate(arrays, axis)) if arrays else None


def wholes(
    children: Tensor, words: Tensor, bias: Tensor | None, lengths: Array
) -> tuple[Tensor, Tensor]:
    """Return the same values and log-scales as `full_chart.wholes`, computed by compiled loops."""
    return _CpuFullChart.apply(children, words, bias, lengths)
