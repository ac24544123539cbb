"""Word-synchronous beam search (Stern et al. 2017), batched over sentences and beams.

Between two words a stack can only REDUCE some number of times and then SHIFT. Every SHIFT is
fast-tracked: it goes straight to the next word's beam, and never competes with a REDUCE, which has
not paid for a word. A run of REDUCEs stops once it cannot reach that beam, so the beam holds
exactly the best successors of the one before. A word of several pieces is ranked by its first.
"""

from collections.abc import Callable, Iterator

import numpy as np

from urnng.batches import Batch
from urnng.compute.jit import Array
from urnng.models.binary_rnng.stacks import Stacks
from urnng.text.vocabulary import END

LOOKAHEAD = (2, 4, np.inf)  # steps of every run that a device takes before each wait for it


class NextBeam:
    """The best stacks [B, <= width] so far from which to SHIFT `words`, scored with them paid."""

    def __init__(self, pool: Stacks, words: Array, ending: Array, width: int) -> None:
        self.pool, self.words, self.ending, self.width = pool, words, ending, width
        self.stacks, self.scores = np.zeros((len(words), 0), np.int64), np.zeros((len(words), 0))
        self.floor = np.full((len(words), 1), -np.inf)  # which a newcomer must pass

    def barred(self, rows: Array, stacks: Array) -> Array:
        """The end may follow only a whole tree."""
        return self.ending[rows] & (self.pool.depth[stacks] != 1)

    def offer(self, stacks: Array, scores: Array) -> Array:
        """Keep the best of these and those held. Return their columns, with those held first."""
        stacks, scores = np.hstack([self.stacks, stacks]), np.hstack([self.scores, scores])
        order = np.argsort(-scores, axis=1, kind="stable")[:, : self.width]
        self.stacks, self.scores = (np.take_along_axis(a, order, 1) for a in (stacks, scores))
        if order.shape[1] == self.width:
            self.floor = self.scores[:, -1:]
        return order

    def trim(self) -> None:
        """Drop the columns that no sentence fills."""
        used = max(1, np.isfinite(self.scores).sum(1).max())
        self.stacks, self.scores = self.stacks[:, :used], self.scores[:, :used]


# Fills the next beam from the stacks and scores [B, <= width] of the last, which it may overwrite.
Fill = Callable[[NextBeam, Array, Array], None]


def _paid(beam: NextBeam, stacks: Array, scores: Array) -> Array:
    """`scores` with each row's word paid; -inf where they cannot stay above the floor."""
    rows, _ = at = np.nonzero((scores > beam.floor) & np.isfinite(beam.floor))
    at_most = scores.copy()
    at_most[at] += beam.pool.log_p_word_at_most(stacks[at], beam.words[rows])
    rows, _ = at = np.nonzero(at_most > beam.floor)
    paid = np.full_like(scores, -np.inf)
    paid[at] = scores[at] + beam.pool.log_p_word(stacks[at], beam.words[rows])
    return paid


def step_by_step(beam: NextBeam, stacks: Array, scores: Array) -> None:
    """Computes only what can still reach the beam, which suits a CPU."""
    pool, rows = beam.pool, np.arange(len(stacks))[:, None]
    while (live := scores > beam.floor).any():
        log_p = np.full((*scores.shape, 2), -np.inf)
        log_p[live] = pool.log_p_action(stacks[live])
        shifted = np.where(beam.barred(rows, stacks), -np.inf, scores + log_p[..., 0])
        beam.offer(stacks, _paid(beam, stacks, shifted))
        scores += log_p[..., 1]
        going = scores > beam.floor
        stacks[going] = pool.reduce(stacks[going])


def looking_ahead(beam: NextBeam, stacks: Array, scores: Array) -> None:
    """Finds the same beam with few waits for a device, by REDUCEs that may prove needless.

    Which REDUCEs are possible follows from the stacks' depths, which the host knows.
    """
    pool, rows = beam.pool, np.arange(len(stacks))[:, None]
    for turn, count in enumerate(LOOKAHEAD):
        steps: list[Array] = []  # each has the empty stack, 0, where a run has stopped
        going = scores > beam.floor
        while going.any() and len(steps) < count:
            before, stacks = stacks[going], np.zeros_like(stacks)
            stacks[going] = pool.reduce(before) if turn or steps else before
            steps.append(stacks)
            going = pool.depth[stacks] > 1
        if not steps:
            return
        ahead = np.stack(steps)
        at = np.nonzero(ahead)
        log_p = np.full((*ahead.shape, 3), -np.inf)
        log_p[at] = pool.log_p_action_and_word(ahead[at], beam.words[at[1]])
        for step, (shift, reduce, word) in zip(ahead, np.moveaxis(log_p, 3, 1), strict=True):
            beam.offer(step, np.where(beam.barred(rows, step), -np.inf, scores + shift + word))
            scores += reduce


def beams(
    pool: Stacks, batch: Batch, width: int, fill: Fill, kind: type[NextBeam] = NextBeam
) -> Iterator[tuple[Array, NextBeam]]:
    """For each position, yield the sentences that reach it and their beam once it has read on."""
    spelling = np.pad(batch.spelling(), ((0, 0), (0, 1), (0, 0)))
    rows = np.arange(len(batch))
    spelling[rows, batch.lengths, 0] = END
    stacks, scores = pool.start(len(batch))[:, None], np.zeros((len(batch), 1))
    for position in range(spelling.shape[1]):
        pieces, ending = spelling[rows, position], batch.lengths[rows] == position
        found = kind(pool, pieces[:, 0], ending, width)
        fill(found, stacks, scores)
        found.trim()
        stacks, scores = found.stacks, found.scores
        held = np.isfinite(scores)
        stacks[held], log_p_rest = pool.spell(stacks[held], pieces[np.nonzero(held)[0]])
        scores[held] += log_p_rest
        stacks[~held] = 0
        if (closing := held & ending[:, None]).any():
            scores[closing] += pool.log_p_action(stacks[closing])[:, 1]
        yield rows, found
        rows, stacks, scores = rows[~ending], pool.keep_only(stacks[~ending]), scores[~ending]


def word_log_probabilities(
    pool: Stacks, batch: Batch, beam: int, fill: Fill | None = None
) -> Array:
    """[B, N+1]: the differences of the log-probability that the beam holds after each word."""
    fill = fill or (step_by_step if batch.device.type == "cpu" else looking_ahead)
    prefix = np.zeros((len(batch), batch.ids.shape[1] + 2))
    for position, (rows, found) in enumerate(beams(pool, batch, beam, fill), 1):
        prefix[rows, position] = np.logaddexp.reduce(found.scores, axis=1)
    return np.diff(prefix, axis=1) * batch.within(1)
