"""Scores any number of sampled trees in bounded memory."""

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
    """The fields of `JointScore` as float64 [4, B, K], halving the forest until it fits."""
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
