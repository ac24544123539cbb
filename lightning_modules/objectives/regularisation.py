"""Posterior regularisation (Ganchev et al. 2010): a penalty linear in q's span marginals."""

import numpy as np
from torch import Tensor

from urnng.batches import Batch


def excess_branching(marginals: Tensor, batch: Batch, bound: float) -> Tensor:
    """Return how far q's expected lean to the right or the left exceeds `bound`, in spans [B].

    To measure a tree's lean to the right, sum the distances from the end of each phrase to the end
    of the sentence. Divide by the same sum for a left-branching tree, and subtract from 1. The lean
    is 1 for a right-branching tree, and stays near 1 if a few last words are split off first. It is
    near 0 for a balanced or left-branching tree. The lean to the left is the mirror image.
    """
    edges, lengths = np.arange(marginals.shape[1]), batch.lengths[:, None, None]
    phrase = edges - edges[:, None] > 1
    distances = np.stack(np.broadcast_arrays(lengths - edges, edges[:, None])) * phrase
    weights, free = batch.upload(distances * 2 / np.maximum(lengths - 1, 1), batch.lengths - 2.0)
    away = (marginals * weights.to(marginals.dtype)).sum((2, 3))
    return ((1 - bound) * free.to(marginals.dtype) - away).relu().sum(0)
