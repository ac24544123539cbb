"""A distribution over the binary trees of a batch of sentences."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from urnng.compute.jit import Array, host, upload
from urnng.crf import charts
from urnng.crf.binary_trees import BinaryTrees


def _doubles(tensor: Tensor) -> Array:
    return host(tensor.detach().cpu().double())


def _like(values: Array, scores: Tensor) -> Tensor:
    """Results are never in less than float32, whatever the scores are in."""
    dtype = np.float64 if scores.dtype == torch.float64 else np.float32
    return upload(scores.device, values.astype(dtype))[0]


def _observed_less_expected(weights: Tensor, places: Array, marginals: Array) -> Tensor:
    """Count the trees' spans with `weights` [B, K], and take away what the marginals expect.

    A device counts for itself. Fetching the weights would hold up the host until the whole forward
    pass had run, when it could be queueing the backward pass.
    """
    if weights.is_cpu:
        each = _doubles(weights)
        counts = np.bincount(places.ravel(), each.repeat(places.shape[2]), marginals.size)
        counts[0] = 0
        expected = each.sum(1)[:, None, None] * marginals
        return _like(counts.reshape(marginals.shape) - expected, weights)
    result = _like(-marginals, weights).mul_(weights.sum(1)[:, None, None])
    repeated = weights[..., None].expand(places.shape).flatten()
    result.view(-1).index_add_(0, upload(weights.device, places.ravel())[0], repeated)[:1].zero_()
    return result


class _Known(torch.autograd.Function):
    """A function of the scores whose value is already known, and whose gradient can be had."""

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, value: Array, pull_back: Callable[[Tensor], Tensor]
    ) -> Tensor:
        ctx.pull_back = pull_back
        return _like(value, scores)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.pull_back(gradient), None, None


class _KnownOnce(_Known):
    """The same, where the gradient cannot itself be differentiated."""

    backward: Any = staticmethod(once_differentiable(_Known.backward))


class TreeCRF:
    """P(tree) is proportional to the exponential of the summed scores of its spans.

    `scores` is [B, N+1, N+1], and entry (i, j) scores the span words[i:j]; one-word spans count.
    Entries with i >= j, or past a sentence's length, are ignored. -inf forbids a span.

    Results are on the scores' device. The charts are filled on the host, after one transfer: they
    are small and sequential, and the trees are needed there.
    """

    def __init__(
        self, scores: Tensor, lengths: Tensor | Array | Sequence[int] | None = None
    ) -> None:
        if scores.ndim != 3 or scores.shape[1] != scores.shape[2]:
            raise ValueError(f"scores must be [B, N+1, N+1], not {list(scores.shape)}")
        longest = scores.shape[1] - 1
        if lengths is None:
            lengths = [longest] * len(scores)
        self.scores = scores
        self.lengths = np.array(host(lengths) if isinstance(lengths, Tensor) else lengths, np.int64)
        if self.lengths.shape != (len(scores),):
            raise ValueError(f"{len(scores)} sentences need {len(scores)} lengths")
        if ((self.lengths < 1) | (self.lengths > longest)).any():
            raise ValueError(f"lengths must be from 1 to {longest}")
        self._scores = _doubles(scores)

    def log_partition(self) -> Tensor:
        """[B]"""
        return _Known.apply(
            self.scores, self._root(charts.INSIDE), lambda d: d[:, None, None] * self.marginals()
        )

    def entropy(self) -> Tensor:
        """[B], in nats."""
        return _KnownOnce.apply(
            self.scores,
            self._root(charts.ENTROPY),
            lambda d: d[:, None, None] * _like(self._outside[1], self.scores),
        )

    def marginals(self) -> Tensor:
        """[B, N+1, N+1]: the probability that each span is in the tree."""

        def covariance(d: Tensor) -> Tensor:
            expected = charts.expectations(self._charts, self.lengths, _doubles(d))
            return _like(charts.outside(self._charts, self.lengths, expected, False)[1], d)

        return _KnownOnce.apply(self.scores, self._outside[0], covariance)

    def log_prob(self, trees: BinaryTrees) -> Tensor:
        """[B] or [B, K], as the trees."""
        reduces = trees.grouped
        if not np.array_equal(trees.lengths, self.lengths):
            raise ValueError("these trees are over sentences of other lengths")
        log_p, places = charts.replay(self._charts, self.lengths, reduces)
        return _KnownOnce.apply(
            self.scores,
            log_p.reshape(trees.shape),
            lambda d: _observed_less_expected(d.reshape(log_p.shape), places, self._outside[0]),
        )

    def sample(self, k: int, seeds: Array | Sequence[int] | None = None) -> BinaryTrees:
        """Draw trees [B, K], from torch's generator or from one seed per sentence."""
        if seeds is None:
            seeds = host(torch.randint(2**62, (len(self.lengths),)))
        keys = np.asarray(seeds, np.uint64)
        if keys.shape != self.lengths.shape:
            raise ValueError(f"{len(self.lengths)} sentences need {len(self.lengths)} seeds")
        return BinaryTrees(charts.sample(self._charts, self.lengths, keys, k), self.lengths)

    def argmax(self) -> BinaryTrees:
        """The most probable trees [B], by CKY."""
        return BinaryTrees(charts.cky(self._scores, self.lengths), self.lengths)

    def mbr(self) -> BinaryTrees:
        """The trees [B] with the most expected correct spans."""
        return BinaryTrees(charts.cky(self._outside[0], self.lengths), self.lengths)

    @cached_property
    def _charts(self) -> Array:
        return charts.inside(self._scores, self.lengths)

    @cached_property
    def _outside(self) -> tuple[Array, Array]:
        """The marginals and the entropy's gradient, which share a pass."""
        entropies = np.ascontiguousarray(self._charts[:, charts.ENTROPY])
        return charts.outside(self._charts, self.lengths, entropies, True)

    def _root(self, plane: int) -> Array:
        return self._charts[np.arange(len(self.lengths)), plane, 0, self.lengths]
