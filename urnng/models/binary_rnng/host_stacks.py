"""A version of `Stacks` that is faster on a CPU when a few stacks take many REDUCEs in a row.

With so few rows, torch takes longer to prepare an operator than to run it, so this uses compiled
loops on the same memory. Its values differ from those of `Stacks` only by rounding.
"""

from functools import cached_property

import numpy as np

from urnng.compute.jit import Array, host
from urnng.compute.tiles import prefers_loops, product, turned
from urnng.models.binary_rnng import host_loops as loops
from urnng.models.binary_rnng.generator import Generator
from urnng.models.binary_rnng.stacks import Stacks


class _Level:
    """One level of the entries: the tree LSTM (level 0), or a layer of the stack LSTM.

    One of its two matrices multiplies an older entry: a left child, or the state below. Many runs
    of REDUCEs meet the same older entries, so those products are cached.
    """

    def __init__(self, number: int, of_older: Array, of_newer: Array, bias: Array) -> None:
        self.number, self.of_older, self.weights = number, of_older, (of_newer, bias)
        self.table = np.empty((0, len(bias)), bias.dtype)
        self.forget(1)

    def forget(self, entries: int) -> None:
        self.slots, self.known = np.full(entries, -1), 0

    def fill(self, entries: Array, first: int, newer: Array, children: Array) -> None:
        """Compute this level of the entries from `first` on. `children[0]` are the older ones."""
        if len(self.slots) < first:
            self.slots = np.pad(self.slots, (0, len(entries) - len(self.slots)), constant_values=-1)
        if len(kept := self.table) < (most := self.known + len(newer)):
            self.table = np.empty((2 * most, kept.shape[1]), kept.dtype)
            self.table[: self.known] = kept[: self.known]
        number, slots, table = self.number, self.slots, self.table
        self.known = loops.remember(
            entries, children[0], number, self.of_older, slots, table, self.known
        )
        inputs = newer, max(number - 1, 0), children
        loops.cells(entries, inputs, self.weights, table, slots, (first, number))


class HostStacks(Stacks):
    """`Stacks` whose REDUCEs, action probabilities and word estimates use compiled loops."""

    def __init__(self, generator: Generator) -> None:
        super().__init__(generator)
        tree, action = generator.tree, generator.action
        self._tree = _Level(0, *map(host, (tree.first, tree.second, tree.bias)))
        self._layers = [
            _Level(number, *map(host, (layer.second, layer.first, layer.bias)))
            for number, layer in enumerate(self.lstm.layers(), 1)
        ]
        self._action = host(action.weight)[0], host(action.bias)[0]

    @staticmethod
    def suits(generator: Generator) -> bool:
        """Return whether the compiled loops should be used for this generator.

        They need a CPU with few threads. They are not used if a subclass overrides `log_p_action`,
        because they would bypass it.
        """
        standard = type(generator).log_p_action is Generator.log_p_action
        return standard and prefers_loops(generator.word_bias)

    def keep_only(self, stacks: Array) -> Array:
        before, stacks = self.count, super().keep_only(stacks)
        if self.count < before:  # the entries have new numbers
            for level in (self._tree, *self._layers):
                level.forget(len(self.below))
        return stacks

    def reduce(self, stacks: Array) -> Array:
        children, new = np.array([self.below[stacks], stacks]), self._allocate(len(stacks))
        under, numbers = self.below[children[:1]], np.arange(new.start, new.stop)
        self.below[new], self.tag[new] = under[0], self.depth[stacks] - 1
        entries = self.vectors.numpy()
        self._tree.fill(entries, new.start, stacks, children)
        for layer in self._layers:
            layer.fill(entries, new.start, numbers, under)
        return numbers

    def log_p_action(self, stacks: Array) -> Array:
        return self._with_forced(
            stacks, loops.log_p_actions(self.vectors.numpy(), stacks, *self._action)
        )

    def log_p_word_roughly(self, stacks: Array, words: Array) -> Array:
        table, bias = host(self.generator.embedding.weight), host(self.generator.word_bias)
        hidden, (matrix, biases) = self.vectors.numpy()[stacks, -1, 0], self._turned_sample
        log_sums = np.empty(len(stacks), hidden.dtype)
        for start in range(0, len(stacks), 2 * loops.BLOCK):
            logits = product(hidden[start : start + 2 * loops.BLOCK], matrix)
            logits += biases
            loops.log_sums(logits, logits.max(1), log_sums[start:])
        return np.minimum(np.vecdot(hidden, table[words]) + bias[words] - log_sums, 0)

    @cached_property
    def _turned_sample(self) -> tuple[Array, Array]:
        return turned(host(self._sample[0])), host(self._sample[1])
