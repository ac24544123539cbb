"""Word-synchronous beam search (Stern et al. 2017), batched over sentences and beams.

Every SHIFT, which generates a word, is fast-tracked: it goes straight to the next word's beam. So
it never competes with an action whose score does not yet include a word. The other actions are
followed for as long as they could still reach that beam.
"""

import numpy as np

from urnng.batches import Batch
from urnng.compute.jit import Array, host
from urnng.models.labelled_rnng.actions import OPEN, REDUCE, SHIFT, States
from urnng.models.labelled_rnng.generator import Generator
from urnng.models.labelled_rnng.machine import Machine

# The action beam is this many times as wide as the word beam, as in Hale et al. (2018).
WORD_SHARE = 10


def _best(sentence: Array, scores: Array, count: int) -> tuple[Array, Array]:
    """Return the rows of each sentence's `count` best scores, and their ranks."""
    order = np.lexsort((-scores, sentence))
    rank = np.arange(len(order)) - np.searchsorted(sentence[order], sentence[order])
    return order[rank < count], rank[rank < count]


class Search:
    """A beam search over one batch. It keeps `beam` actions, and a tenth as many states a word."""

    def __init__(self, generator: Generator, batch: Batch, beam: int) -> None:
        self.generator, self.batch, self.beam = generator, batch, beam
        self.word_beam = max(1, beam // WORD_SHARE)
        self.machine, network = Machine(generator.transducer), generator.transducer
        self.buffers = (
            None if network.stack_only else network.read_buffers(batch, network.embed(batch))
        )

    def word_log_probabilities(self) -> Array:
        """Return each word's log-probability [B, N+1], and then the end's.

        It is the change, at that word, in the logarithm of the beam's total probability.
        """
        batch, machine = self.batch, self.machine
        prefix = np.zeros((len(batch), batch.ids.shape[1] + 2))
        states, scores = machine.start(len(batch)), np.zeros(len(batch))
        for position in range(batch.ids.shape[1] + 1):
            states, scores = self._successors(states, scores)
            sentences, firsts = np.unique(states.sentence, return_index=True)
            prefix[sentences, position + 1] = np.logaddexp.reduceat(scores, firsts)
            going = batch.lengths[states.sentence] > position
            if going.any():
                states, scores = states.take(going), scores[going]
                words = batch.ids[states.sentence, position]
                states = machine.advance(states, np.full(len(words), SHIFT), words)
                states = machine.keep_only(states)
        return np.diff(prefix, axis=1) * batch.within(1)

    def _successors(self, states: States, scores: Array) -> tuple[States, Array]:
        """Return the best states from which to generate the next word, or to end the sentence.

        Also return their scores, which include that step.
        """
        found, totals = states.take(np.arange(0)), scores[:0]
        floor = np.full(len(self.batch), -np.inf)
        while len(scores):
            arrivals, moves = self._steps(states, scores, floor[states.sentence])
            tried = arrivals > floor[states.sentence]
            found, totals = found.join(states.take(tried)), np.append(totals, arrivals[tried])
            kept, rank = _best(found.sentence, totals, self.word_beam)
            found, totals = found.take(kept), totals[kept]
            last = rank == self.word_beam - 1
            floor[found.sentence[last]] = totals[last]
            rows, actions = np.nonzero(moves > floor[states.sentence, None])
            kept, _ = _best(states.sentence[rows], moves[rows, actions], self.beam)
            rows, actions = rows[kept], actions[kept]
            if len(scores := moves[rows, actions]):
                states = self.machine.advance(states.take(rows), actions, words=rows)
        return found, totals

    def _steps(self, states: States, scores: Array, floor: Array) -> tuple[Array, Array]:
        """Return the scores after generating the word or ending [M], and after others [M, A]."""
        batch, at, buffer = self.batch, (states.sentence, states.position), None
        if self.buffers is not None:
            buffer = self.buffers[0].index_select(0, batch.upload(self.buffers[1][at])[0])
        left = batch.lengths[states.sentence] - states.position
        state, log_p = self.machine.choices(states, buffer, left)
        moves, outermost = scores[:, None] + log_p, states.opened == 1
        arrivals = np.where(
            left > 0, moves[:, SHIFT], np.where(outermost, moves[:, REDUCE], -np.inf)
        )
        if len(rows := np.flatnonzero((left > 0) & (arrivals > floor))):
            words = batch.ids[at[0][rows], at[1][rows]]
            state = state.index_select(0, batch.upload(rows)[0])
            arrivals[rows] += host(self.generator.log_p_word(state, words))
        moves[:, SHIFT] = moves[outermost, REDUCE] = moves[left == 0, OPEN:] = -np.inf
        return arrivals, moves
