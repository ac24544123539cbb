"""Word-synchronous beam search (Stern et al. 2017), batched over sentences and beams.

Between two words a stack can only REDUCE some number of times and then SHIFT. Every SHIFT is
fast-tracked: it goes straight to the next word's beam. It never competes with a REDUCE, whose score
does not yet include a word. A run of REDUCEs stops once its score is too low to enter the next
beam, so that beam holds exactly the best successors of the one before. A word of several pieces is
ranked by its first piece.
"""

from collections.abc import Callable, Iterator

import numpy as np

from urnng.batches import Batch
from urnng.compute.jit import Array
from urnng.models.binary_rnng.stacks import Stacks
from urnng.text.vocabulary import END

LOOKAHEAD = (2, 4, np.inf)  # steps that `looking_ahead` takes in each round, before it waits


class NextBeam:
    """The next word's beam, while it is being filled.

    `stacks` [B, <= width] are the best stacks so far from which to SHIFT `words` [B]. Their
    `scores` already include that SHIFT and the word. `ending` [B] marks the sentences whose next
    word is the end symbol.
    """

    def __init__(self, pool: Stacks, words: Array, ending: Array, width: int) -> None:
        self.pool, self.words, self.ending, self.width = pool, words, ending, width
        self.stacks, self.scores = np.zeros((len(words), 0), np.int64), np.zeros((len(words), 0))
        self.floor = np.full((len(words), 1), -np.inf)  # a stack must beat this score to enter

    def barred(self, rows: Array, stacks: Array) -> Array:
        """Return which stacks may not SHIFT, because the end can follow only a whole tree."""
        return self.ending[rows] & (self.pool.depth[stacks] != 1)

    def offer(self, stacks: Array, scores: Array) -> Array:
        """Add these candidates to the beam, and keep the best `width` for each sentence.

        Return the columns that were kept, counting the stacks already held and then the new ones.
        """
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


# A function that fills the next beam from the previous beam's stacks and scores [B, <= width].
# It may overwrite them.
Fill = Callable[[NextBeam, Array, Array], None]


def _paid(beam: NextBeam, stacks: Array, scores: Array) -> Array:
    """Add the next word's log-probability to `scores`; -inf if they cannot beat the floor.

    A cheap upper bound rules out some stacks before the full softmax is computed.
    """
    rows, _ = at = np.nonzero((scores > beam.floor) & np.isfinite(beam.floor))
    at_most = scores.copy()
    at_most[at] += beam.pool.log_p_word_at_most(stacks[at], beam.words[rows])
    rows, _ = at = np.nonzero(at_most > beam.floor)
    paid = np.full_like(scores, -np.inf)
    paid[at] = scores[at] + beam.pool.log_p_word(stacks[at], beam.words[rows])
    return paid


def step_by_step(beam: NextBeam, stacks: Array, scores: Array) -> None:
    """Fill the beam one REDUCE at a time, computing only what can still enter it. Best on a CPU."""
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
    """Fill the same beam as `step_by_step`, but wait for the device less often. Best on a GPU.

    It takes several REDUCEs before it reads any score, so some may prove needless. It can do so
    because the possible REDUCEs follow from the stacks' depths, which the CPU knows.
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
    """Yield, for each position, the batch rows that reach it and their beam after that word.

    A sentence's last position is its end symbol.
    """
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
    """Return each word's log-probability [B, N+1], and then the end's, by beam search.

    It is the change, at that word, in the logarithm of the beam's total probability.
    """
    fill = fill or (step_by_step if batch.device.type == "cpu" else looking_ahead)
    prefix = np.zeros((len(batch), batch.ids.shape[1] + 2))
    for position, (rows, found) in enumerate(beams(pool, batch, beam, fill), 1):
        prefix[rows, position] = np.logaddexp.reduce(found.scores, axis=1)
    return np.diff(prefix, axis=1) * batch.within(1)
