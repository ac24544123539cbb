"""`StackNetwork`, the interface of whatever reads a stack, and the registry of its subclasses."""

from collections.abc import Callable
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from urnng.batches import by_length
from urnng.compute.jit import Array, upload
from urnng.compute.schedule import Schedule
from urnng.errors import InputError

CPU_BUDGET, DEVICE_BUDGET = 2**22, 2**27  # numbers in the `below` of one `push`, in a search
STACKS: dict[str, Callable[..., "StackNetwork"]] = {}


class Entries(NamedTuple):
    """The N entries of the stacks that a search has made so far. Entry 0 is the empty stack."""

    states: Tensor  # [P, N, H]
    below: Array  # [N] the entry under each
    depth: Array  # [N] the number of entries under each


Write = Callable[[Entries, Array, Tensor, Array, Tensor], None]


class StackNetwork(nn.Module):
    """Gives each entry of a stack a state, from the item pushed and the states below it.

    A state depends on nothing else, so trees that share a stack can share its state exactly.
    It is P vectors of the network's width H. Vector number `output` predicts the next action and
    word. The empty stack's state is all zeros.

    A subclass's constructor takes `(width, layers, dropout)`, and passes H and P on to this one.
    It implements `push`, and sets `reads_whole_stack` if that needs more than the top state.
    It is known as `MODULE.CLASS`, unless it is declared with a `name=`.
    """

    reads_whole_stack: ClassVar[bool] = False
    output: ClassVar[int] = -1

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        STACKS[name or f"{cls.__module__}.{cls.__name__}"] = cls

    def __init__(self, width: int, state_vectors: int) -> None:
        super().__init__()
        self.width, self.state_vectors = width, state_vectors

    def push(self, items: Tensor, below: Tensor, depths: Tensor) -> Tensor:
        """Return the states [P, M, H] that follow from pushing `items` [M, H] on M stacks.

        `below` [P, M, D, H] has each stack's states from the top down, and `depths` [M] its number
        of entries, past which they are 0. D is 1 unless the network `reads_whole_stack`.
        """
        raise NotImplementedError

    def forward(self, states: Schedule, vectors: Tensor, pushed: Array) -> Tensor:
        """Return the output [states, H] in every state of some known trees, as training needs.

        `pushed` [states] says which row of `vectors` is on top in each state. The schedule's only
        leaf is the empty stack. This calls `push` once for each depth; override it only for speed.
        """
        levels, (parents,) = states.levels.tolist(), states.children
        rows, under = upload(vectors.device, pushed, parents)
        items = vectors.index_select(0, rows).split(np.diff(levels).tolist())
        held = vectors.new_zeros(self.state_vectors, 1, 1, self.width)
        outputs = [held[0, 0]]
        for depth, (start, stop) in enumerate(pairwise(levels[1:])):
            below = held.index_select(1, under[start:stop] - levels[depth])
            new = self.push(items[depth + 1], below, torch.full_like(rows[start:stop], depth))
            held = new.to(below.dtype)[:, :, None]
            outputs.append(held[self.output, :, 0])
            if self.reads_whole_stack:
                held = torch.cat([held, below], dim=2)
        return torch.cat(outputs)

    def writer(self) -> Write:
        """Return the function that makes new states during a search. Override it only for speed.

        It is given the entries so far, the top ones of M stacks, a table of vectors, the row of it
        to push on each stack, and a tensor [P, M, H] to fill.
        """

        def write(
            pool: Entries, stacks: Array, vectors: Tensor, pushed: Array, out: Tensor
        ) -> None:
            states, depths, paths = pool.states, pool.depth[stacks] + 1, [stacks]
            reach = depths.clip(1, None if self.reads_whole_stack else 1)
            for _ in range(reach.max(initial=1) - 1):
                paths.append(pool.below[paths[-1]])
            budget = (CPU_BUDGET if states.is_cpu else DEVICE_BUDGET) // self.width // len(states)
            for group in by_length(reach.tolist(), len(stacks), budget):
                entries = np.stack([path[group] for path in paths[: reach[group[0]]]], axis=1)
                arrays = entries.ravel(), pushed[group], depths[group], np.array(group)
                read, rows, deep, places = upload(states.device, *arrays)
                held = states.index_select(1, read).unflatten(1, entries.shape)
                out.index_copy_(1, places, self.push(vectors.index_select(0, rows), held, deep))

        return write


def stack_named(name: str) -> Callable[[int, int, float], StackNetwork]:
    """Return the class with this name. It imports nothing, so a saved model cannot run code."""
    if name not in STACKS:
        raise InputError(
            f"model.stack={name} is none of {', '.join(STACKS)}. For your own class, give its "
            "import path, and import its module: in a command, with urnng --import MODULE"
        )
    return STACKS[name]
