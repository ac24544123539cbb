"""Runs the generator one action at a time, for search and generation."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from urnng.compute.jit import Array, host
from urnng.compute.products import project
from urnng.compute.recurrence import one_level
from urnng.models.binary_rnng.generator import Generator
from urnng.models.stack_lstm import StackPool
from urnng.text.vocabulary import PAD, START

COMMON_WORDS, SAMPLED_WORDS = 256, 256


class Stacks(StackPool):
    """A pool of the generator's stacks. Its methods act on arrays [M] of stack numbers."""

    def __init__(self, generator: Generator) -> None:
        super().__init__(generator.stack)
        self.generator = generator

    @property
    def depth(self) -> Array:
        """Each entry's count of constituents above the start symbol."""
        return self.tag

    def start(self, count: int) -> Array:
        """Return `count` stacks that hold only the start symbol."""
        return self.shift(np.zeros(1, np.int64), np.array([START])).repeat(count)

    def shift(self, stacks: Array, words: Array) -> Array:
        """Push one word onto each stack, and return the new stacks."""
        return self.push_ids(stacks, self.generator.embedding, words, self.depth[stacks] + 1)

    def extend(self, stacks: Array, pieces: Array) -> Array:
        """Join another piece to the word on top. The join is forced, so it has probability 1."""
        return self.reduce(self.shift(stacks, pieces))

    def spell(self, stacks: Array, pieces: Array) -> tuple[Array, Array]:
        """SHIFT a whole word, given as pieces [M, W], onto each stack.

        Return the new stacks, and the log-probability [M] of the pieces after the first.
        """
        stacks, log_p = self.shift(stacks, pieces[:, 0]), np.zeros(len(stacks))
        for column in pieces.T[1:]:
            if not (more := column != PAD).any():
                break
            log_p[more] += self.log_p_word(stacks[more], column[more])
            stacks[more] = self.extend(stacks[more], column[more])
        return stacks, log_p

    def reduce(self, stacks: Array) -> Array:
        """Replace each stack's top two constituents by their composition; return the new stacks.

        A pair that several stacks share is composed only once.
        """
        tree = self.generator.tree
        (lefts, left), (rights, right) = map(self.distinct_tops, (self.below[stacks], stacks))
        _, first, pushed = np.unique(
            left * len(rights) + right, return_index=True, return_inverse=True
        )
        vectors, memories = one_level(
            np.stack([left[first], len(lefts) + right[first]]),
            torch.cat([project(lefts[:, 0], tree.first), project(rights[:, 0], tree.second)]),
            torch.cat([lefts[:, 1], rights[:, 1]]),
            tree.bias,
        )
        under = self.below[self.below[stacks]]
        return self.push(under, vectors, pushed, memories, self.depth[stacks] - 1)

    def log_p_action(self, stacks: Array) -> Array:
        """Return log p [M, 2] of SHIFT and of REDUCE for each stack."""
        return self._with_forced(stacks, host(self.generator.log_p_action(self.hidden(stacks))))

    def log_p_word(self, stacks: Array, words: Array) -> Array:
        """Return log p [M] of each word, given that its stack SHIFTs."""
        return host(self.generator.log_p_word(self.hidden(stacks), self.upload(words)))

    def log_p_action_and_word(self, stacks: Array, words: Array) -> Array:
        """Return log p [M, 3] of SHIFT, REDUCE and the word, in one transfer from the device."""
        hidden = self.hidden(stacks)
        word = self.generator.log_p_word(hidden, self.upload(words))[:, None]
        columns = torch.cat([self.generator.log_p_action(hidden), word], 1)
        return self._with_forced(stacks, host(columns))

    def log_p_word_at_most(self, stacks: Array, words: Array) -> Array:
        """Return a cheap upper bound on `log_p_word`, by normalising over common words only."""
        table, bias = self.generator.embedding.weight, self.generator.word_bias
        return self._over_some(stacks, words, table[:COMMON_WORDS], bias[:COMMON_WORDS])

    def log_p_word_roughly(self, stacks: Array, words: Array) -> Array:
        """Estimate `log_p_word` cheaply, from the commonest words and a sample of the others."""
        return self._over_some(stacks, words, *self._sample)

    @cached_property
    def _sample(self) -> tuple[Tensor, Tensor]:
        """The table rows and biases that `log_p_word_roughly` normalises over.

        Each bias includes the logarithm of the number of words that its row stands for.
        """
        table, bias = self.generator.embedding.weight, self.generator.word_bias
        stride = max(1, (len(table) - COMMON_WORDS) // SAMPLED_WORDS)
        firsts = np.r_[: min(COMMON_WORDS, len(table)), COMMON_WORDS : len(table) : stride]
        log_counts = self.upload(np.log(np.diff(firsts, append=len(table)))).to(bias.dtype)
        return table[self.upload(firsts)], bias[self.upload(firsts)] + log_counts

    def _over_some(self, stacks: Array, words: Array, rows: Tensor, biases: Tensor) -> Array:
        """Return the words' log-probabilities, normalised over only these rows of the table."""
        table, bias = self.generator.embedding.weight, self.generator.word_bias
        hidden, chosen = self.hidden(stacks), self.upload(words)
        logits = project(hidden, rows.t()).add_(biases)
        logit = (hidden * table.index_select(0, chosen)).sum(1) + bias[chosen]
        return host((logit - logits.logsumexp(1)).clamp(max=0))

    def _with_forced(self, stacks: Array, columns: Array) -> Array:
        """Give SHIFT probability 1 in the stacks that have fewer than two constituents."""
        log_p = columns.astype(np.float64)
        log_p[self.depth[stacks] < 2, :2] = 0, -np.inf
        return log_p
