"""The generator one action at a time, for search and generation."""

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
    def __init__(self, generator: Generator) -> None:
        super().__init__(generator.stack)
        self.generator = generator

    @property
    def depth(self) -> Array:
        """Each entry's count of constituents above the start symbol."""
        return self.tag

    def start(self, count: int) -> Array:
        return self.shift(np.zeros(1, np.int64), np.array([START])).repeat(count)

    def shift(self, stacks: Array, words: Array) -> Array:
        return self.push_ids(stacks, self.generator.embedding, words, self.depth[stacks] + 1)

    def extend(self, stacks: Array, pieces: Array) -> Array:
        """Join a further piece to the word on top. That is no choice, so it costs nothing."""
        return self.reduce(self.shift(stacks, pieces))

    def spell(self, stacks: Array, pieces: Array) -> tuple[Array, Array]:
        """SHIFT words of pieces [M, W]. Also return log p [M] of the pieces after the first."""
        stacks, log_p = self.shift(stacks, pieces[:, 0]), np.zeros(len(stacks))
        for column in pieces.T[1:]:
            if not (more := column != PAD).any():
                break
            log_p[more] += self.log_p_word(stacks[more], column[more])
            stacks[more] = self.extend(stacks[more], column[more])
        return stacks, log_p

    def reduce(self, stacks: Array) -> Array:
        """Stacks that differ only further down compose their top two constituents once."""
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
        """[M, 2]: SHIFT, then REDUCE."""
        return self._with_forced(stacks, host(self.generator.log_p_action(self.hidden(stacks))))

    def log_p_word(self, stacks: Array, words: Array) -> Array:
        return host(self.generator.log_p_word(self.hidden(stacks), self.upload(words)))

    def log_p_action_and_word(self, stacks: Array, words: Array) -> Array:
        """[M, 3]: SHIFT, REDUCE and the word, in one transfer from the device."""
        hidden = self.hidden(stacks)
        word = self.generator.log_p_word(hidden, self.upload(words))[:, None]
        columns = torch.cat([self.generator.log_p_action(hidden), word], 1)
        return self._with_forced(stacks, host(columns))

    def log_p_word_at_most(self, stacks: Array, words: Array) -> Array:
        """A cheap upper bound: the softmax's sum, taken over the commonest words alone."""
        table, bias = self.generator.embedding.weight, self.generator.word_bias
        return self._over_some(stacks, words, table[:COMMON_WORDS], bias[:COMMON_WORDS])

    def log_p_word_roughly(self, stacks: Array, words: Array) -> Array:
        """A cheap estimate: the sum has the commonest words, and a sample of the others."""
        return self._over_some(stacks, words, *self._sample)

    @cached_property
    def _sample(self) -> tuple[Tensor, Tensor]:
        """Rows of the table, and biases by which each counts for the words that it stands for."""
        table, bias = self.generator.embedding.weight, self.generator.word_bias
        stride = max(1, (len(table) - COMMON_WORDS) // SAMPLED_WORDS)
        firsts = np.r_[: min(COMMON_WORDS, len(table)), COMMON_WORDS : len(table) : stride]
        log_counts = self.upload(np.log(np.diff(firsts, append=len(table)))).to(bias.dtype)
        return table[self.upload(firsts)], bias[self.upload(firsts)] + log_counts

    def _over_some(self, stacks: Array, words: Array, rows: Tensor, biases: Tensor) -> Array:
        """The words' log-probabilities, if the softmax's sum were over these rows of its table."""
        table, bias = self.generator.embedding.weight, self.generator.word_bias
        hidden, chosen = self.hidden(stacks), self.upload(words)
        logits = project(hidden, rows.t()).add_(biases)
        logit = (hidden * table.index_select(0, chosen)).sum(1) + bias[chosen]
        return host((logit - logits.logsumexp(1)).clamp(max=0))

    def _with_forced(self, stacks: Array, columns: Array) -> Array:
        """With under two constituents SHIFT is forced and free."""
        log_p = columns.astype(np.float64)
        log_p[self.depth[stacks] < 2, :2] = 0, -np.inf
        return log_p
