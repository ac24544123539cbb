"""The dynamic programs behind `TreeCRF`, as compiled loops in float64.

A span's value is stored at both (i, j) and (j, i), so that a loop over split points k reads two
contiguous rows. A split's probability is computed from the difference between its score and the
best split's, so it stays accurate however large the scores are.
"""

import math
from typing import Any

import numpy as np

from urnng.compute.jit import Array, kernel, substream, uniform

# A sentence's chart has four planes. For each span they hold: the log of the summed weights of its
# subtrees; its best split's score; the log of its splits' summed weights, relative to that best
# one; and the entropy of its subtrees.
INSIDE, PEAK, LOG_TOTAL, ENTROPY = range(4)
NEGLIGIBLE = -700.0  # a log-probability whose exponential underflows


@kernel
def _log_split(chart: Array, i: int, k: int, j: int) -> float:
    """Return log P(span (i, j) splits at k | the span is in the tree)."""
    gap = chart[INSIDE, i, k] + chart[INSIDE, j, k] - chart[PEAK, i, j]
    return gap - chart[LOG_TOTAL, i, j]


@kernel
def _best_split(values: Array, i: int, j: int) -> int:
    best, split = -np.inf, i + 1
    for k in range(i + 1, j):
        if values[i, k] + values[j, k] > best:
            best, split = values[i, k] + values[j, k], k
    return split


@kernel
def inside(scores: Array, lengths: Array) -> Array:
    """Run the inside algorithm on span scores [B, N+1, N+1]. Return charts [B, 4, N+1, N+1]."""
    charts = np.zeros((len(scores), 4, scores.shape[1], scores.shape[1]))
    for b in range(len(scores)):
        value, entropy = charts[b, INSIDE], charts[b, ENTROPY]
        for i in range(lengths[b]):
            value[i, i + 1] = value[i + 1, i] = scores[b, i, i + 1]
        for width in range(2, lengths[b] + 1):
            for i in range(lengths[b] - width + 1):
                j = i + width
                best = _best_split(value, i, j)
                peak = value[i, best] + value[j, best]
                if peak == -np.inf:
                    value[i, j] = value[j, i] = peak
                    continue
                total = surprise = 0.0
                for k in range(i + 1, j):
                    gap = value[i, k] + value[j, k] - peak
                    if not gap < NEGLIGIBLE:
                        weight = math.exp(gap)
                        total += weight
                        surprise += weight * (entropy[i, k] + entropy[j, k] - gap)
                log_total = math.log(total)
                charts[b, PEAK, i, j], charts[b, LOG_TOTAL, i, j] = peak, log_total
                value[i, j] = value[j, i] = scores[b, i, j] + peak + log_total
                entropy[i, j] = entropy[j, i] = surprise / total + log_total
    return charts


@kernel
def expectations(charts: Array, lengths: Array, values: Array) -> Array:
    """Return, for each span, the expected sum of `values` [B, N+1, N+1] over its subtree."""
    expected = np.zeros_like(values)
    for b in range(len(charts)):
        chart, below = charts[b], expected[b]
        for width in range(1, lengths[b] + 1):
            for i in range(lengths[b] - width + 1):
                j = i + width
                total = values[b, i, j]
                for k in range(i + 1, j):
                    total += math.exp(_log_split(chart, i, k, j)) * (below[i, k] + below[j, k])
                below[i, j] = below[j, i] = total
    return expected


@kernel
def outside(
    charts: Array, lengths: Array, expected: Array, of_entropy: bool
) -> tuple[Array, Array]:
    """Return the span marginals, and the gradient of the root's `expected` value by the scores.

    Both are [B, N+1, N+1]. `expected` is either the result of `expectations`, or the charts'
    entropy plane. For the latter set `of_entropy`, because each split then also adds its own
    negative log-probability.
    """
    size = charts.shape[2]
    marginals, gradients = np.zeros((len(charts), size, size)), np.zeros((len(charts), size, size))
    probability, outcome = np.empty(size), np.empty(size)
    for b in range(len(charts)):
        chart, marginal, gradient, below = charts[b], marginals[b], gradients[b], expected[b]
        marginal[0, lengths[b]] = 1
        for width in range(lengths[b], 0, -1):
            for i in range(lengths[b] - width + 1):
                j = i + width
                marginal[i, j] += marginal[j, i]
                gradient[i, j] += gradient[j, i]
                marginal[j, i] = gradient[j, i] = 0
                mean = 0.0
                for k in range(i + 1, j):
                    log_p = _log_split(chart, i, k, j)
                    probability[k] = outcome[k] = 0
                    if not log_p < NEGLIGIBLE:
                        probability[k] = math.exp(log_p)
                        outcome[k] = below[i, k] + below[j, k] - (log_p if of_entropy else 0)
                    mean += probability[k] * outcome[k]
                for k in range(i + 1, j):
                    share = probability[k] * marginal[i, j]
                    slope = probability[k] * gradient[i, j] + share * (outcome[k] - mean)
                    marginal[i, k] += share
                    marginal[j, k] += share
                    gradient[i, k] += slope
                    gradient[j, k] += slope
    return marginals, gradients


@kernel
def _draw_split(chart: Array, i: int, j: int, key: Any) -> int:
    left, split = uniform(key), i + 1
    for k in range(i + 1, j):
        probability = math.exp(_log_split(chart, i, k, j))
        if probability > 0:
            left, split = left - probability, k
            if left < 0:
                break
    return split


@kernel
def sample(charts: Array, lengths: Array, seeds: Array, count: int) -> Array:
    """Draw `count` trees for each sentence, and return their REDUCE counts [B, K, N].

    The random numbers for a tree depend only on its sentence's seed and its own index k, so the
    rest of the batch does not affect it.
    """
    size = charts.shape[2]
    reduces = np.zeros((len(charts), count, size - 1), np.int32)
    ends = np.empty(size, np.int64)
    for b in range(len(charts)):
        chart = charts[b]
        for k in range(count):
            key, i, top = substream(seeds[b], k), 0, 0
            ends[0] = lengths[b]
            while top >= 0:
                j = ends[top]
                if j - i == 1:
                    i, top = j, top - 1
                else:
                    reduces[b, k, j - 1] += 1
                    top += 1
                    ends[top] = _draw_split(chart, i, j, substream(key, j * j + i))
    return reduces


@kernel
def cky(scores: Array, lengths: Array) -> Array:
    """Return the REDUCE counts [B, N] of the best trees. A tie goes to the leftmost split."""
    size = scores.shape[1]
    reduces = np.zeros((len(scores), size - 1), np.int32)
    value = np.zeros((size, size))
    for b in range(len(scores)):
        for width in range(1, lengths[b] + 1):
            for i in range(lengths[b] - width + 1):
                j = i + width
                k = _best_split(value, i, j)
                children = value[i, k] + value[j, k] if width > 1 else 0.0
                value[i, j] = value[j, i] = scores[b, i, j] + children
        pending = [(0, lengths[b])]
        while pending:
            i, j = pending.pop()
            if j - i > 1:
                reduces[b, j - 1] += 1
                k = _best_split(value, i, j)
                pending.extend([(i, k), (k, j)])
    return reduces


@kernel
def replay(charts: Array, lengths: Array, reduces: Array) -> tuple[Array, Array]:
    """Return the given trees' log-probabilities [B, K], and their spans [B, K, 2N].

    Each span is given as its index in the flattened scores. The rows are padded with index 0, which
    belongs to no span.
    """
    size, (sentences, samples, width) = charts.shape[2], reduces.shape
    log_p = np.zeros((sentences, samples))
    places = np.zeros((sentences, samples, 2 * width), np.int64)
    starts = np.empty(size, np.int64)
    for b in range(len(charts)):
        chart = charts[b]
        for k in range(reduces.shape[1]):
            top = -1
            for j in range(1, lengths[b] + 1):
                top += 1
                starts[top] = j - 1
                # So far there are j words and j - top - 1 longer spans.
                places[b, k, 2 * j - top - 2] = (b * size + j - 1) * size + j
                for _ in range(reduces[b, k, j - 1]):
                    top -= 1
                    if top < 0:
                        raise ValueError("a REDUCE needs two constituents")
                    log_p[b, k] += _log_split(chart, starts[top], starts[top + 1], j)
                    places[b, k, 2 * j - top - 2] = (b * size + starts[top]) * size + j
    return log_p, places
