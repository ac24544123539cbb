"""Runs the generator one action at a time, for search and generation."""

from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from urnng.compute.jit import Array, host
from urnng.compute.products import prepared
from urnng.compute.recurrence import one_level
from urnng.models.pointer import Places
from urnng.models.stack.pool import StackPool
from urnng.text.vocabulary import END, PAD, START

if TYPE_CHECKING:
    from urnng.models.binary_rnng.generator import Generator

_ROW = 2**32  # an entry's tag is its sentence's row times this, plus the last id that it has read


class Stacks(StackPool):
    """A pool of the generator's stacks. Its methods act on arrays [M] of stack numbers.

    A stack's `depth` counts its constituents above the start symbol. `context` is the batch's.
    """

    def __init__(self, generator: "Generator") -> None:
        super().__init__(generator.stack)
        self.generator = generator
        self.context: Array | None = None
        self._by_left, self._by_right = map(prepared, (generator.tree.first, generator.tree.second))

    def start(self, count: int) -> Array:
        """Return `count` stacks that hold only the start symbol. With a context, one a row."""
        rows = np.arange(1 if self.context is None else count)
        empty, starts = np.zeros_like(rows), np.full_like(rows, START)
        stacks = self.push_ids(empty, self.generator.embedding, starts, rows * _ROW + START)
        return np.resize(stacks, count)

    def shift(self, stacks: Array, words: Array, with_state: bool = True) -> Array:
        """Push one word onto each stack, and return the new stacks."""
        tags = self.tag[stacks] // _ROW * _ROW + words
        return self.push_ids(stacks, self.generator.embedding, words, tags, with_state)

    def extend(self, stacks: Array, pieces: Array) -> Array:
        """Join another piece to the word on top. The join is forced, so it has probability 1."""
        return self.reduce(self.shift(stacks, pieces, with_state=False))

    def spell(self, stacks: Array, pieces: Array) -> tuple[Array, Array]:
        """SHIFT a whole word, given as pieces [M, W], onto each stack.

        Return the new stacks, and the stack [M, W] from which each piece was drawn.
        """
        contexts = np.tile(stacks[:, None], pieces.shape[1])
        stacks = self.shift(stacks, pieces[:, 0])
        for column in range(1, pieces.shape[1]):
            if not (more := pieces[:, column] != PAD).any():
                break
            contexts[:, column] = stacks
            stacks[more] = self.extend(stacks[more], pieces[more, column])
        return stacks, contexts

    def read(self, stacks: Array, pieces: Array) -> tuple[Array, Array]:
        """Do as `spell`, but return the new stacks and the log-probability [M] of each word.

        That of the end symbol includes the REDUCE that follows it.
        """
        (stacks, contexts), spelt = self.spell(stacks, pieces), pieces != PAD
        each = np.zeros(pieces.shape)
        each[spelt] = self.log_p_word(contexts[spelt], pieces[spelt])
        log_p = each.sum(1)
        if (ending := pieces[:, 0] == END).any():
            log_p[ending] += self.log_p_action(stacks[ending])[:, 1]
        return stacks, log_p

    def reduce(self, stacks: Array) -> Array:
        """Replace each stack's top two constituents by their composition; return the new stacks.

        A pair that several stacks share is composed only once.
        """
        children, terms = np.stack([self.below[stacks], stacks]), []
        left, right = self.source[children]
        _, first, pushed = np.unique(
            left * self._sources + right, return_index=True, return_inverse=True
        )
        pairs = children.take(first, axis=1)
        for own, multiply in zip(pairs, (self._by_left, self._by_right), strict=True):
            _, some, rows = np.unique(self.source[own], return_index=True, return_inverse=True)
            terms.append((multiply(self.tops(own[some])), rows))
        made = self.vectors.new_empty(2, len(first), self.vectors.shape[2])
        one_level(terms[0], terms[1], self.generator.tree.bias, self.vectors[1], pairs, made)
        return self.push(self.below[children[0]], made[0], pushed, made[1], self.tag[stacks])

    def log_p_action(self, stacks: Array) -> Array:
        """Return log p [M, 2] of SHIFT and of REDUCE for each stack."""
        log_p = host(self.generator.log_p_action(self.hidden(stacks))).astype(np.float64)
        log_p[self.depth[stacks] < 2] = 0, -np.inf  # there is nothing to REDUCE
        return log_p

    def log_p_word(self, stacks: Array, words: Array) -> Array:
        """Return log p [M] of each word, given that its stack SHIFTs."""
        hidden, places = self.hidden(stacks), self._places(stacks)
        return host(self.generator.log_p_in_context(hidden, self.upload(words), places))

    def logits(self, stacks: Array) -> Tensor:
        """Return every word's unnormalised score [M, V], given that its stack SHIFTs."""
        hidden, places, pointer = self.hidden(stacks), self._places(stacks), self.generator.pointer
        logits = self.generator.logits(hidden)
        return pointer.logits(logits, hidden, places) if pointer and places else logits

    def _places(self, stacks: Array) -> Places | None:
        return (
            None if self.context is None else Places(self.context, *divmod(self.tag[stacks], _ROW))
        )

    def mixture(self, stacks: Array, log_shares: Array) -> Array:
        """Return log p [V] of each word, if each of these stacks has that share and SHIFTs."""
        logits = self.logits(stacks)
        shares = self.upload(np.exp(log_shares).astype(np.float32)).to(logits.dtype)
        return np.log(host(shares @ logits.softmax(1)).astype(np.float64).clip(min=1e-45))
