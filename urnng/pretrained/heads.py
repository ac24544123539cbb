"""Builds one binary tree from each attention head (Kim, Choi, Edmiston and Lee 2020)."""

import numpy as np

from urnng.compute.jit import Array
from urnng.crf.charts import cky


def head_trees(attention: Array) -> Array:
    """Map the attention [heads, N, keys] of N words to trees [heads, N], as REDUCE counts.

    A span's cost is the mean Hellinger distance between its words' attention distributions, so
    words that attend alike form phrases. Each head gets the tree with the lowest total cost.
    """
    heads, length, _ = attention.shape
    trees = np.zeros((heads, length), np.int16)
    widths = np.subtract.outer(*[np.arange(length + 1)] * 2).T
    pairs = (widths * (widths - 1)).clip(1)
    step = max(1, 2**22 // (length + 1) ** 2)  # heads at once
    for first in range(0, heads if length else 0, step):
        roots = np.sqrt(attention[first : first + step])
        distances = np.sqrt((1 - roots @ roots.transpose(0, 2, 1)).clip(0)).astype(np.float64)
        sums = np.pad(distances.cumsum(1).cumsum(2), ((0, 0), (1, 0), (1, 0)))
        corners = sums.diagonal(0, 1, 2)
        within = corners[:, None] + corners[:, :, None] - sums - sums.transpose(0, 2, 1)
        scores = np.ascontiguousarray(-within / pairs)
        trees[first : first + step] = cky(scores, np.full(len(scores), length))
    return trees
