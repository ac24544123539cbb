"""Word-synchronous beam search (Stern et al. 2017), batched over sentences and beams.

Between two words a stack can only REDUCE some number of times and then SHIFT. Every SHIFT is
fast-tracked: it goes straight to the next word's beam, and never competes with a REDUCE, which has
not paid for a word. A run of REDUCEs stops once it cannot reach that beam, so the beam holds
exactly the best successors of the one before.
"""

import numpy as np

from urnng.batches import Batch
from urnng.compute.jit import Array
from urnng.models.binary_rnng.generator import Generator
from urnng.models.binary_rnng.stacks import Stacks


def _paid(pool: Stacks, stacks: Array, scores: Array, words: Array, floor: Array) -> Array:
    """`scores` [B, beam] with each row's word paid; -inf where they cannot stay above `floor`."""
    rows, _ = at = np.nonzero((scores > floor) & np.isfinite(floor))
    at_most = scores.copy()
    at_most[at] += pool.log_p_word_at_most(stacks[at], words[rows])
    rows, _ = at = np.nonzero(at_most > floor)
    paid = np.full_like(scores, -np.inf)
    paid[at] = scores[at] + pool.log_p_word(stacks[at], words[rows])
    return paid


def _successors(
    pool: Stacks, stacks: Array, scores: Array, words: Array, ending: Array, beam: int
) -> tuple[Array, Array]:
    """The best stacks [B, <= beam] from which to SHIFT `words`, and their scores with it paid."""
    best_stacks, best = stacks[:, :0], scores[:, :0]
    floor = np.full((len(words), 1), -np.inf)
    stacks, scores = stacks.copy(), scores.copy()
    while (live := scores > floor).any():
        log_p = np.full((*scores.shape, 2), -np.inf)
        log_p[live] = pool.log_p_action(stacks[live])
        shifted = scores + log_p[..., 0]
        shifted[ending[:, None] & (pool.depth[stacks] != 1)] = -np.inf
        shifted = _paid(pool, stacks, shifted, words, floor)
        best, best_stacks = np.hstack([best, shifted]), np.hstack([best_stacks, stacks])
        order = np.argsort(-best, axis=1, kind="stable")[:, :beam]
        best, best_stacks = (np.take_along_axis(a, order, 1) for a in (best, best_stacks))
        if best.shape[1] == beam:
            floor = best[:, -1:]
        scores += log_p[..., 1]
        going = scores > floor
        stacks[going] = pool.reduce(stacks[going])
    used = max(1, np.isfinite(best).sum(1).max())
    return best_stacks[:, :used], best[:, :used]


def word_log_probabilities(generator: Generator, batch: Batch, beam: int) -> Array:
    """[B, N+1]: the differences of the log-probability that the beam holds after each word."""
    pool, framed = Stacks(generator), batch.framed()
    prefix = np.zeros(framed.shape)
    rows = np.arange(len(batch))
    stacks, scores = pool.start(len(batch))[:, None], np.zeros((len(batch), 1))
    for position in range(1, framed.shape[1]):
        words, ending = framed[rows, position], batch.lengths[rows] < position
        stacks, scores = _successors(pool, stacks, scores, words, ending, beam)
        held = np.isfinite(scores)
        stacks[held] = pool.shift(stacks[held], words[np.nonzero(held)[0]])
        stacks[~held] = 0
        closing = held & ending[:, None]
        scores[closing] += pool.log_p_action(stacks[closing])[:, 1]
        prefix[rows, position] = np.logaddexp.reduce(scores, axis=1)
        rows, stacks, scores = rows[~ending], pool.keep_only(stacks[~ending]), scores[~ending]
    return np.diff(prefix, axis=1) * batch.within(1)
