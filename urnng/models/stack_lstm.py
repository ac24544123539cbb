"""The stack LSTM, in which each state follows the state below it on a stack.

`StackLSTM` evaluates all the states of known trees at once, as in training. `StackPool` uses the
same weights one push at a time, for search and generation.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from urnng.compute.jit import Array, upload
from urnng.compute.products import prepared, project
from urnng.compute.recurrence import one_level, recur
from urnng.compute.schedule import Schedule


class Gates(nn.Module):
    """The weights of LSTM gates that are a linear function of two vectors.

    The matrices are [in, out], because that is the layout in which their gradients are computed.
    """

    def __init__(self, width: int, gates: int) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.empty(width, gates * width))
        self.second = nn.Parameter(torch.empty(width, gates * width))
        self.bias = nn.Parameter(torch.empty(gates * width))


class StackLSTM(nn.ModuleList):
    """A multi-layer stack LSTM. A layer's gates read its input and its own state one entry down."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__(Gates(width, 4) for _ in range(layers))
        self.width = width

    def layers(self) -> Iterator[Gates]:
        """Iterate over the layers' weights, from the input upwards."""
        return iter(self)  # type: ignore[arg-type]

    def forward(self, states: Schedule, vectors: Tensor, pushed: Array, dropout: Any) -> Tensor:
        """Return the top layer's output [states, H] in every scheduled state.

        `pushed` [states] says which row of `vectors` is on top in each state. The schedule's only
        leaf is the empty stack. `dropout` is applied between layers.
        """
        zero = torch.zeros_like(vectors[:1])
        for index, layer in enumerate(self.layers()):
            inputs = project(dropout(vectors) if index else vectors, layer.first)
            vectors = recur(states, zero, [layer.second], layer.bias, inputs, pushed)
            pushed = np.arange(len(vectors))
        return vectors


class StackPool:
    """Holds many stacks and their LSTM states, as entries that each point to the entry below.

    A stack is identified by the number of its top entry, and 0 is the empty stack. A push adds an
    entry and changes none, so any number of stacks can share their lower parts.
    """

    def __init__(self, lstm: StackLSTM) -> None:
        self.lstm = lstm
        self._products = [(prepared(g.first), prepared(g.second)) for g in lstm.layers()]
        # Each entry holds the vector that was pushed and its memory, then each layer's (h, c).
        self.vectors = next(lstm.parameters()).new_zeros(1, 1 + len(lstm), 2, lstm.width)
        self.below = np.zeros(1, np.int64)
        self.tag = np.full(1, -1)  # an integer per entry, for the caller's own use
        self.source = np.zeros(1, np.int64)  # equal in entries that pushed the same vector
        self.count = self._live = self._sources = 1

    def hidden(self, stacks: Array) -> Tensor:
        """Return the top layer's output [M, H] for each of these stacks [M]."""
        return self.vectors[:, -1, 0].index_select(0, self.upload(stacks))

    def distinct_tops(self, stacks: Array) -> tuple[Tensor, Array]:
        """Return the distinct top vectors with their memories [D, 2, H], and each stack's row."""
        _, first, rows = np.unique(self.source[stacks], return_index=True, return_inverse=True)
        return self.vectors[:, 0].index_select(0, self.upload(stacks[first])), rows

    def push(
        self,
        stacks: Array,
        vectors: Tensor,
        pushed: Array,
        memories: Tensor | None = None,
        tag: Any = -1,
    ) -> Array:
        """Push row `pushed[m]` of `vectors` onto each `stacks[m]`, and return the new stacks [M].

        `memories` are the vectors' tree LSTM memories, 0 by default, and `tag` is stored with the
        new entries. A stack or a row that occurs several times is multiplied by the weights once.
        """
        distinct, children = np.unique(stacks, return_inverse=True)
        under = self.vectors[:, 1:].index_select(0, self.upload(distinct))
        new, rows = self._allocate(len(stacks)), self.upload(pushed)
        self.below[new], self.tag[new], self.source[new] = stacks, tag, self._sources + pushed
        self._sources += len(vectors)
        entries = self.vectors[new]
        entries[:, 0, 0] = vectors.index_select(0, rows)
        entries[:, 0, 1] = 0 if memories is None else memories.index_select(0, rows)
        for index, layer in enumerate(self.lstm.layers()):
            hidden, memory = under[:, index].unbind(1)
            by_first, by_second = self._products[index]
            inputs, table = by_first(vectors), by_second(hidden)
            vectors, memory = one_level(children[None], table, memory, layer.bias, inputs, pushed)
            entries[:, index + 1, 0], entries[:, index + 1, 1] = vectors, memory
            pushed = np.arange(len(stacks))
        return np.arange(new.start, new.stop)

    def push_ids(self, stacks: Array, table: nn.Embedding, ids: Array, tag: Any = -1) -> Array:
        """Push the embedding of each id [M] onto its stack, and return the new stacks [M]."""
        distinct, pushed = np.unique(ids, return_inverse=True)
        return self.push(stacks, table(self.upload(distinct)), pushed, tag=tag)

    def _allocate(self, count: int) -> slice:
        first, self.count = self.count, self.count + count
        if self.count > len(self.vectors):
            room = self.vectors.new_empty(2 * self.count, *self.vectors.shape[1:])
            room[:first] = self.vectors[:first]
            self.vectors, notes = room, (self.below, self.tag, self.source)
            self.below, self.tag, self.source = (np.resize(a, len(room)) for a in notes)
        return slice(first, self.count)

    def keep_only(self, stacks: Array) -> Array:
        """Free the entries that these stacks do not use, and return the stacks' new numbers.

        Every other stack's number becomes invalid. To save time, nothing is freed until the pool
        has grown to about twice the size that it had after the last clean-up.
        """
        if self.count < 2 * self._live + 1024:
            return stacks
        held = np.zeros(self.count, bool)
        held[0], reached = True, stacks.ravel()
        while len(reached := np.unique(reached[~held[reached]])):
            held[reached] = True
            reached = self.below[reached]
        kept, number = np.flatnonzero(held), np.cumsum(held) - 1
        self.count = self._live = len(kept)
        self.vectors[: self.count] = self.vectors[self.upload(kept)]
        self.below[: self.count], self.tag[: self.count] = number[self.below[kept]], self.tag[kept]
        self.source[: self.count] = self.source[kept]
        return number[stacks]

    def upload(self, array: Array) -> Tensor:
        """Return the array as a tensor on the pool's device."""
        return upload(self.vectors.device, np.ascontiguousarray(array))[0]
