"""An LSTM whose steps branch: over a whole planned graph at once, or one push at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from urnng.compute.jit import Array, upload
from urnng.compute.products import project
from urnng.compute.recurrence import one_level, recur
from urnng.compute.schedule import Schedule


class Gates(nn.Module):
    """Gates linear in two vectors. Matrices are [in, out], the layout their gradients come in."""

    def __init__(self, width: int, gates: int) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.empty(width, gates * width))
        self.second = nn.Parameter(torch.empty(width, gates * width))
        self.bias = nn.Parameter(torch.empty(gates * width))


class StackLSTM(nn.ModuleList):
    """Each layer's gates are of its input, and of the state below."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__(Gates(width, 4) for _ in range(layers))
        self.width = width

    def layers(self) -> Iterator[Any]:
        return iter(self)

    def forward(self, states: Schedule, vectors: Tensor, pushed: Array, dropout: Any) -> Tensor:
        """The top layer's output in every state. `pushed` [states] has each one's row of vectors.

        The schedule's one leaf is the empty stack. Dropout falls between layers.
        """
        zero = torch.zeros_like(vectors[:1])
        for index, layer in enumerate(self.layers()):
            inputs = project(dropout(vectors) if index else vectors, layer.first)
            vectors = recur(states, zero, [layer.second], layer.bias, inputs, pushed)
            pushed = np.arange(len(vectors))
        return vectors


class StackPool:
    """Stack entries that point down. A stack is the number of its top entry, and 0 is empty.

    A push adds an entry and changes none, so any number of stacks can share their lower parts.
    """

    def __init__(self, lstm: StackLSTM) -> None:
        self.lstm = lstm
        # An entry: the vector pushed and its memory, then each layer's (h, c).
        self.vectors = next(lstm.parameters()).new_zeros(1, 1 + len(lstm), 2, lstm.width)
        self.below = np.zeros(1, np.int64)
        self.tag = np.full(1, -1)  # the owner's own note on each entry
        self.source = np.zeros(1, np.int64)  # equal where the same vector was pushed
        self.count = self._live = self._sources = 1

    def hidden(self, stacks: Array) -> Tensor:
        return self.vectors[:, -1, 0].index_select(0, self.upload(stacks))

    def distinct_tops(self, stacks: Array) -> tuple[Tensor, Array]:
        """The distinct vectors on top, with their memories [D, 2, H], and each stack's row."""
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
        """Push row `pushed` [M] of `vectors` on each stack. What repeats is multiplied once."""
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
            inputs, table = project(vectors, layer.first), project(hidden, layer.second)
            vectors, memory = one_level(children[None], table, memory, layer.bias, inputs, pushed)
            entries[:, index + 1, 0], entries[:, index + 1, 1] = vectors, memory
            pushed = np.arange(len(stacks))
        return np.arange(new.start, new.stop)

    def push_ids(self, stacks: Array, table: nn.Embedding, ids: Array, tag: Any = -1) -> Array:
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
        """Free the entries that these stacks do not hold, if it pays; return their new numbers."""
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
        return upload(self.vectors.device, np.ascontiguousarray(array))[0]
