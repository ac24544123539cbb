"""Scores any number of sampled trees in bounded memory."""

from functools import cache

import numpy as np
import torch

from urnng.batches import Batch
from urnng.compute.jit import Array, host
from urnng.crf import BinaryTrees
from urnng.models.binary_rnng.forest import plan
from urnng.models.binary_rnng.generator import Generator

# Stack states times width in one forest. A state takes about 50 bytes per unit of width.
CPU_BUDGET, DEVICE_BUDGET = 2**23, 2**25


def score_trees(generator: Generator, batch: Batch, trees: BinaryTrees) -> Array:
    """Return the four fields of `JointScore` for these trees, as a float64 array [4, B, K].

    A forest that would exceed the memory budget is halved, repeatedly, and scored in parts.
    """
    forest, reduces = plan(batch, trees), trees.grouped
    budget = CPU_BUDGET if batch.device.type == "cpu" else DEVICE_BUDGET
    sentences, samples, _ = reduces.shape
    if forest.state_count * generator.embedding.embedding_dim <= budget or sentences * samples == 1:
        return host(torch.stack(generator(forest))).astype(np.float64)
    del forest
    halves = []
    if sentences > 1:
        for rows in np.array_split(np.arange(sentences), 2):
            part = batch.select(rows)
            half = BinaryTrees(reduces[rows, :, : part.ids.shape[1]], part.lengths)
            halves.append(score_trees(generator, part, half))
        return np.concatenate(halves, axis=1)
    order = np.lexsort(reduces[0].T[::-1])  # trees that begin alike stay together, and share most
    for columns in np.array_split(order, 2):
        halves.append(
            score_trees(generator, batch, BinaryTrees(reduces[:, columns], trees.lengths))
        )
    return np.concatenate(halves, axis=2)[:, :, np.argsort(order)]


@cache
def _all_trees(length: int) -> Array:
    """Return the REDUCE counts [trees, N] of every binary tree over this many words."""
    partial: list[tuple[int, ...]] = [()]
    for position in range(length - 1):
        partial = [(*tree, count) for tree in partial for count in range(position - sum(tree) + 1)]
    return np.array([(*tree, length - 1 - sum(tree)) for tree in partial], np.int32)


def sum_trees(generator: Generator, batch: Batch) -> Array:
    """Return the exact log p(words, end) [B], by summing over every binary tree."""
    totals = np.empty(len(batch))
    for row, length in enumerate(batch.lengths.tolist()):
        one = batch.select([row])
        joint = score_trees(generator, one, BinaryTrees(_all_trees(length)[None], one.lengths))
        totals[row] = np.logaddexp.reduce(joint[0, 0] + joint[1, 0])
    return totals
