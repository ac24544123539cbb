"""Runs a `StackNetwork` one push at a time, for search and generation."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from urnng.compute.jit import Array, upload
from urnng.models.stack.network import Entries, StackNetwork


class StackPool:
    """Holds many stacks and their states, as entries that each point to the entry below.

    A stack is identified by the number of its top entry, and 0 is the empty stack. A push adds an
    entry and changes none, so any number of stacks can share their lower parts.
    """

    def __init__(self, network: StackNetwork) -> None:
        self._write, self._output = network.writer(), network.output
        # [2 + P, entries, H]: the pushed vector and its memory, then the network's state.
        shape = 2 + network.state_vectors, 1, network.width
        self.vectors = next(network.parameters()).new_zeros(shape)
        self.below = np.zeros(1, np.int64)
        self.depth = np.full(1, -1)  # the number of entries under each
        self.tag = np.full(1, -1)  # an integer per entry, for the caller's own use
        self.source = np.zeros(1, np.int64)  # equal in entries that pushed the same vector
        self.count = self._live = self._sources = 1

    def hidden(self, stacks: Array) -> Tensor:
        """Return the network's output [M, H] for each of these stacks [M]."""
        return self.vectors[self._output].index_select(0, self.upload(stacks))

    def tops(self, stacks: Array) -> Tensor:
        """Return the vector [M, H] that was last pushed on each of these stacks [M]."""
        return self.vectors[0].index_select(0, self.upload(stacks))

    def push(
        self,
        stacks: Array,
        vectors: Tensor,
        pushed: Array,
        memories: Tensor | None = None,
        tag: Any = -1,
        with_state: bool = True,
    ) -> Array:
        """Push row `pushed[m]` of `vectors` onto each `stacks[m]`, and return the new stacks [M].

        `memories` are the vectors' tree LSTM memories, 0 by default, and `tag` is stored with the
        new entries. An entry that will only be popped again can do without its state.
        """
        new = self._allocate(len(stacks))
        self.below[new], self.tag[new], self.source[new] = stacks, tag, self._sources + pushed
        self.depth[new] = self.depth[stacks] + 1
        self._sources += len(vectors)
        rows = self.upload(pushed)
        torch.index_select(vectors, 0, rows, out=self.vectors[0, new])
        if memories is None:
            self.vectors[1, new] = 0
        else:
            torch.index_select(memories, 0, rows, out=self.vectors[1, new])
        if with_state:
            entries = Entries(self.vectors[2:], self.below, self.depth)
            self._write(entries, stacks, vectors, pushed, entries.states[:, new])
        return np.arange(new.start, new.stop)

    def push_ids(
        self, stacks: Array, table: nn.Embedding, ids: Array, tag: Any = -1, with_state: bool = True
    ) -> Array:
        """Push the embedding of each id [M] onto its stack, and return the new stacks [M]."""
        distinct, pushed = np.unique(ids, return_inverse=True)
        return self.push(stacks, table(self.upload(distinct)), pushed, None, tag, with_state)

    def _allocate(self, count: int) -> slice:
        first, self.count = self.count, self.count + count
        if self.count > len(self.below):
            planes, _, width = self.vectors.shape
            room = self.vectors.new_empty(planes, 2 * self.count, width)
            room[:, :first] = self.vectors[:, :first]
            notes = self.below, self.depth, self.tag, self.source
            longer = (np.resize(note, 2 * self.count) for note in notes)
            self.vectors, (self.below, self.depth, self.tag, self.source) = room, longer
        return slice(first, self.count)

    def keep_only(self, stacks: Array) -> Array:
        """Free the entries that these stacks do not use, and return the stacks' new numbers.

        Every other stack's number becomes invalid. To save time, nothing is freed until the pool
        has grown to about twice the size that it had after the last clean-up.
        """
        if self.count < 2 * self._live + 4096:
            return stacks
        held = np.zeros(self.count, bool)
        held[0], reached = True, stacks.ravel()
        while len(reached := reached[~held[reached]]):
            held[reached] = True
            reached = self.below[reached]
        kept, number = np.flatnonzero(held), np.cumsum(held) - 1
        self.count = self._live = len(kept)
        rows = self.upload(kept)
        for plane in self.vectors:
            plane[: self.count] = plane.index_select(0, rows)
        self.below[: self.count] = number[self.below[kept]]
        for note in (self.depth, self.tag, self.source):
            note[: self.count] = note[kept]
        return number[stacks]

    def upload(self, array: Array) -> Tensor:
        """Return the array as a tensor on the pool's device."""
        return upload(self.vectors.device, np.ascontiguousarray(array))[0]
