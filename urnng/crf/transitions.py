"""A shift-reduce parser's distribution over binary trees, which q can use in place of the CRF."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from urnng.compute.jit import Array, host, kernel, substream, uniform, upload
from urnng.crf import charts
from urnng.crf.binary_trees import BinaryTrees

DRAWS = 32  # trees sampled to estimate the entropy and marginals, which have no cheap exact form


@kernel
def _walk(chances: Array, lengths: Array, seeds: Array, count: int) -> Array:
    """Draw trees as REDUCE counts [B, K, N], given the chance [B, N+1, N+1] of each REDUCE."""
    size = chances.shape[1]
    reduces, starts = np.zeros((len(chances), count, size - 1), np.int32), np.empty(size, np.int64)
    for b in range(len(chances)):
        for k in range(count):
            key, top = substream(seeds[b], k), -1
            for j in range(1, lengths[b] + 1):
                top += 1
                starts[top] = j - 1
                while top > 0:
                    i = starts[top - 1]
                    if j < lengths[b] and uniform(substream(key, j * j + i)) >= chances[b, i, j]:
                        break
                    reduces[b, k, j - 1] += 1
                    top -= 1
    return reduces


@kernel
def _choices(reduces: Array, lengths: Array, size: int) -> tuple[Array, Array]:
    """Return the unforced choices that each tree made, as two arrays [B, K, 2N].

    The first has the flat index of the span that a REDUCE would have built. The second has 1 if the
    tree built it, -1 if it did not, and 0 for padding.
    """
    sentences, count, width = reduces.shape
    places = np.zeros((sentences, count, 2 * width), np.int64)
    signs, starts = np.zeros_like(places), np.empty(size, np.int64)
    for b in range(sentences):
        for k in range(count):
            top, step = -1, 0
            for j in range(1, lengths[b]):
                top += 1
                starts[top] = j - 1
                for done in range(reduces[b, k, j - 1] + 1):
                    if top > 0:
                        built = done < reduces[b, k, j - 1]
                        places[b, k, step] = starts[top - 1] * size + j
                        signs[b, k, step] = 1 if built else -1
                        top, step = top - built, step + 1
    return places, signs


class Transitions:
    """A distribution over binary trees that chooses each action separately, from left to right.

    The probability of a REDUCE is the sigmoid of the score of the span that it would build. After
    the last word every REDUCE is forced. The methods are those of `TreeCRF`, except
    `log_partition`. The entropy and the marginals are estimated from trees that are drawn with
    `seeds` [B].
    """

    def __init__(self, scores: Tensor, lengths: Array, seeds: Array) -> None:
        self.scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        self.lengths, self.seeds = lengths, seeds
        self._chances = host(self.scores.detach().double().sigmoid())

    def sample(self, k: int, seeds: Array | Sequence[int]) -> BinaryTrees:
        """Draw `k` trees for each sentence, from one seed per sentence."""
        keys = np.asarray(seeds, np.uint64)
        return BinaryTrees(_walk(self._chances, self.lengths, keys, k), self.lengths)

    def log_prob(self, trees: BinaryTrees) -> Tensor:
        """Return the log-probability of each tree: [B] or [B, K], as `trees.shape`."""
        choices = _choices(trees.grouped, self.lengths, self.scores.shape[1])
        places, signs = upload(self.scores.device, *choices)
        logits = self.scores.flatten(1).gather(1, places.flatten(1)).view(places.shape)
        return (F.logsigmoid(signs * logits) * signs.abs()).sum(2).view(trees.shape)

    def entropy(self) -> Tensor:
        """Return an unbiased estimate [B] of the entropy, with a score-function gradient."""
        log_q = self.log_prob(self._drawn)
        surprise = -log_q.detach()
        advantage = (surprise - surprise.mean(1, keepdim=True)) * DRAWS / (DRAWS - 1)
        return (surprise + advantage * (log_q + surprise)).mean(1)

    def marginals(self) -> Tensor:
        """Estimate each span's probability [B, N+1, N+1]. The result has no gradient."""
        return upload(self.scores.device, self._shares)[0].to(self.scores.dtype)

    def argmax(self) -> BinaryTrees:
        """Return the greedy tree of each sentence, which need not be the most probable one."""
        certain = (self._chances > 0.5).astype(np.float64)
        return BinaryTrees(_walk(certain, self.lengths, self.seeds, 1)[:, 0], self.lengths)

    def mbr(self) -> BinaryTrees:
        """Return the tree of each sentence whose spans have the highest total of `marginals`."""
        return BinaryTrees(charts.cky(self._shares, self.lengths), self.lengths)

    @cached_property
    def _drawn(self) -> BinaryTrees:
        return self.sample(DRAWS, self.seeds)

    @cached_property
    def _shares(self) -> Array:
        shares = np.zeros_like(self._chances)
        for chart, trees, length in zip(shares, self._drawn.spans(), self.lengths, strict=True):
            chart[np.arange(length), np.arange(length) + 1] = 1
            for span in (span for tree in trees for span in tree):
                chart[span] += 1 / DRAWS
        return shares
