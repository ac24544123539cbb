"""Extra span scores [B, N+1, N+1] that steer a grammar's first epochs, using only the words.

A grammar decides early in training where phrases attach, and the likelihood is much the same
whichever way it decides. These biases push it toward the more plausible choice.
"""

import numpy as np

from urnng.batches import Batch
from urnng.compute.jit import Array
from urnng.models.network import TrainingText


def edge_odds(text: TrainingText) -> Array:
    """Return for each word type [V] the log-odds that it starts a sentence rather than ends one."""
    ends = np.cumsum(text.lengths, dtype=np.int64)
    first, last = (
        np.bincount(text.tokens[places], minlength=len(text.vocabulary)) + 1
        for places in (ends - text.lengths, ends - 1)
    )
    return np.log(first / last)


def edge_bias(odds: Array, batch: Batch) -> Array:
    """Return span scores that favour phrases which begin and end as sentences do.

    A span is penalised by its last word's `odds` if that word tends to start sentences, and by its
    first word's if that word tends to end them.
    """
    words, bias = odds[batch.ids], np.zeros((len(batch), *[batch.ids.shape[1] + 1] * 2), np.float32)
    bias[:, :-1, 1:] = words.clip(max=0)[:, :, None] - words.clip(min=0)[:, None]
    return bias


def lean_bias(batch: Batch) -> Array:
    """Return span scores that cost a tree 1 for each word of each left child, plus a constant.

    The constant is the same for all trees of a sentence. Every gap between words is split exactly
    once, so the left children's widths sum to a constant minus the sum of the phrases' start
    positions. It is therefore enough to reward each span by its start.
    """
    size = batch.ids.shape[1] + 1
    starts = np.arange(size) - batch.lengths[:, None] / 2
    return np.repeat(starts[:, :, None], size, axis=2).astype(np.float32)
