"""A distribution over the binary trees of a batch of sentences."""

from collections.abc import Callable, Iterable, Sequence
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
    """Return `values` on the scores' device: in float64 if the scores are, else in float32."""
    dtype = np.float64 if scores.dtype == torch.float64 else np.float32
    return upload(scores.device, values.astype(dtype))[0]


def _observed_less_expected(weights: Tensor, places: Array, marginals: Array) -> Tensor:
    """Return the gradient of the trees' log-probabilities, each multiplied by its weight [B, K].

    That is the weighted count of each span in the trees, less the count that the marginals predict.
    On a GPU the counting is done on the device. Fetching the weights would make the CPU wait for
    the whole forward pass, when it could be queueing the backward pass.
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


def _crossing(spans: Sequence[Iterable[Sequence[Any]]], size: int) -> Array:
    """Return whether each span [B, size, size] overlaps, without nesting, one of these spans."""
    given = [(row, span[0], span[1]) for row, own in enumerate(spans) for span in own]
    rows, starts, ends = np.array(given, np.int32).reshape(-1, 3).T
    reach = np.zeros((2, len(spans), size), np.int16)  # from each gap, rightwards and leftwards
    np.maximum.at(reach[0], (rows, starts), ends)
    np.maximum.at(reach[1], (rows, size - 1 - ends), size - 1 - starts)
    i, j = np.ogrid[:size, :size]
    inside = np.maximum.accumulate(reach[:, :, None, :-1] * (j[:, :-1] > i), axis=3)
    leaves = np.pad(inside, [(0, 0)] * 3 + [(1, 0)]) > j
    return leaves[0] | leaves[1, :, ::-1, ::-1].swapaxes(1, 2)


class _Known(torch.autograd.Function):
    """Attaches a value computed outside torch to the scores; `pull_back` gives its gradient."""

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
    """Like `_Known`, for a gradient that cannot itself be differentiated."""

    backward: Any = staticmethod(once_differentiable(_Known.backward))


class TreeCRF:
    """A conditional random field: a distribution over the binary trees of each sentence.

    A tree's score is the sum of its spans' scores, and its probability is proportional to the
    exponential of that score.

    - `scores` is [B, N+1, N+1] for B sentences of up to N words. Entry (i, j) scores the span
      `words[i:j]`, and one-word spans count too. Entries with i >= j, or past a sentence's length,
      are ignored. A score of `-inf` forbids a span.
    - `lengths` has the number of words in each sentence, from 1 to N. By default all have N.

    The tensors that it returns are differentiable in `scores`, are on the same device, and are in
    float32 (float64 if `scores` is). The dynamic programs always run on the CPU, after one
    transfer, because they are small and sequential and the trees are needed there.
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
        """Return log Z [B], where Z is the sum of exp(score) over all of a sentence's trees."""
        return _Known.apply(
            self.scores, self._root(charts.INSIDE), lambda d: d[:, None, None] * self.marginals()
        )

    def entropy(self) -> Tensor:
        """Return the exact entropy [B] of each sentence's distribution over trees, in nats."""
        return _KnownOnce.apply(
            self.scores,
            self._root(charts.ENTROPY),
            lambda d: d[:, None, None] * _like(self._outside[1], self.scores),
        )

    def marginals(self) -> Tensor:
        """Return the probability [B, N+1, N+1] that each span is in its sentence's tree."""

        def covariance(d: Tensor) -> Tensor:
            expected = charts.expectations(self._charts, self.lengths, _doubles(d))
            return _like(charts.outside(self._charts, self.lengths, expected, False)[1], d)

        return _KnownOnce.apply(self.scores, self._outside[0], covariance)

    def log_prob(self, trees: BinaryTrees) -> Tensor:
        """Return the log-probability of each tree: [B] or [B, K], as `trees.shape`.

        Raise `ValueError` if the trees' sentences have other lengths than this distribution's.
        """
        reduces = trees.grouped
        if not np.array_equal(trees.lengths, self.lengths):
            raise ValueError("these trees are over sentences of other lengths")
        log_p, places = charts.replay(self._charts, self.lengths, reduces)
        return _KnownOnce.apply(
            self.scores,
            log_p.reshape(trees.shape),
            lambda d: _observed_less_expected(d.reshape(log_p.shape), places, self._outside[0]),
        )

    def log_prob_of_spans(self, spans: Sequence[Iterable[Sequence[Any]]]) -> Tensor:
        """Return the log-probability [B] that each sentence's tree has all of its given spans.

        For a whole binary tree's spans it is `log_prob`, and for no spans it is 0.
        """
        allowed = np.where(_crossing(spans, self._scores.shape[1]), -np.inf, self._scores)
        held = TreeCRF(torch.from_numpy(allowed), self.lengths)
        return _KnownOnce.apply(
            self.scores,
            held._root(charts.INSIDE) - self._root(charts.INSIDE),
            lambda d: d[:, None, None] * _like(held._outside[0] - self._outside[0], self.scores),
        )

    def sample(self, k: int, seeds: Array | Sequence[int] | None = None) -> BinaryTrees:
        """Draw `k` independent trees for each sentence. The result has shape [B, K].

        With `seeds`, one integer per sentence, a sentence's trees do not depend on the rest of the
        batch. Without them, the seeds come from torch's global random generator.
        """
        if seeds is None:
            seeds = host(torch.randint(2**62, (len(self.lengths),)))
        keys = np.asarray(seeds, np.uint64)
        if keys.shape != self.lengths.shape:
            raise ValueError(f"{len(self.lengths)} sentences need {len(self.lengths)} seeds")
        return BinaryTrees(charts.sample(self._charts, self.lengths, keys, k), self.lengths)

    def argmax(self) -> BinaryTrees:
        """Return the most probable tree of each sentence, found by the CKY algorithm."""
        return BinaryTrees(charts.cky(self._scores, self.lengths), self.lengths)

    def mbr(self) -> BinaryTrees:
        """Return the minimum Bayes risk tree of each sentence.

        It is the tree whose spans have the highest total of `marginals`, and so the one with the
        most correct spans in expectation.
        """
        return BinaryTrees(charts.cky(self._outside[0], self.lengths), self.lengths)

    @cached_property
    def _charts(self) -> Array:
        return charts.inside(self._scores, self.lengths)

    @cached_property
    def _outside(self) -> tuple[Array, Array]:
        """The marginals and the entropy's gradient, which one outside pass computes together."""
        entropies = np.ascontiguousarray(self._charts[:, charts.ENTROPY])
        return charts.outside(self._charts, self.lengths, entropies, True)

    def _root(self, plane: int) -> Array:
        return self._charts[np.arange(len(self.lengths)), plane, 0, self.lengths]
