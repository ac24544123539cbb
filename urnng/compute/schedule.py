"""The order in which to evaluate a graph of LSTM cells, a level at a time."""

from typing import NamedTuple

import numpy as np

from urnng.compute.jit import Array, kernel, mix


class Schedule(NamedTuple):
    """A graph whose nodes are numbered by level, so that a level can be computed at once.

    Level 0 holds the leaves, and every other node has A children on lower levels. A node's vector
    is projected (multiplied by a weight matrix) once for each role, first child or second child, in
    which any node uses it. Those projections are the rows of one table.
    """

    levels: Array  # [L+1] the first node of each level, then the count of nodes
    children: Array  # [A, nodes]; 0 for leaves
    slots: Array  # [A, nodes] the table row of each child's projection
    sources: Array  # [rows] the node that each table row projects
    blocks: Array  # [A, L, 3] for a role and a level: first node, first row, how many


@kernel
def intern(table: Array, nodes: Array, count: int, first: int, second: int, level: int) -> int:
    """Return the number of the node (`first`, `second`), looking it up in the hash `table`.

    If the pair is new it is stored as node `count`, and the caller must then increase its count.
    """
    mask = len(table) - 1
    slot = np.int64(mix(np.uint64((first << 32) + second)) & np.uint64(mask))
    while table[slot] >= 0:
        if nodes[0, table[slot]] == first and nodes[1, table[slot]] == second:
            return table[slot]
        slot = (slot + 1) & mask
    table[slot] = count
    nodes[0, count], nodes[1, count], nodes[2, count] = first, second, level
    return count


@kernel
def _arrange(children: Array, level: Array) -> tuple[Array, Array, Array, Array, Array, Array]:
    arity, count = children.shape
    depth = level.max() + 1
    roles = np.zeros(count, np.int64)
    for node in range(count):
        if level[node] > 0:
            for role in range(arity):
                roles[children[role, node]] |= 1 << role
    # Order each level's nodes by their use: as a first child only, as both, as a second child
    # only, as neither. The nodes used in each role are then one slice of the level.
    group = 4 * level + np.array([3, 0, 2, 1])[roles]
    starts = np.zeros(4 * depth + 1, np.int64)
    starts[1:] = np.cumsum(np.bincount(group, minlength=4 * depth))
    number = np.empty(count, np.int64)
    following = starts.copy()
    for node in range(count):
        number[node] = following[group[node]]
        following[group[node]] += 1

    blocks = np.empty((arity, depth, 3), np.int64)
    row_of = np.zeros((arity, count), np.int64)
    sources = np.empty(arity * count, np.int64)
    rows = 0
    for role in range(arity):
        for d in range(depth):
            first, stop = starts[4 * d + role], starts[4 * d + role + 2]
            blocks[role, d] = first, rows, stop - first
            for node in range(first, stop):
                row_of[role, node] = rows
                sources[rows] = node
                rows += 1

    renumbered = np.zeros((arity, count), np.int64)
    slots = np.zeros((arity, count), np.int64)
    for node in range(count):
        if level[node] > 0:
            for role in range(arity):
                child = number[children[role, node]]
                renumbered[role, number[node]] = child
                slots[role, number[node]] = row_of[role, child]
    return number, starts[::4].copy(), renumbered, slots, sources[:rows], blocks


def arrange(children: Array, level: Array) -> tuple[Schedule, Array]:
    """Return the `Schedule` of a graph, and each node's new number in it.

    `children` [A, nodes] must be on lower levels than their parents, according to `level` [nodes].
    """
    number, *fields = _arrange(np.ascontiguousarray(children), level)
    return Schedule(*fields), number


def reorder(values: Array, number: Array) -> Array:
    """Rearrange one value per node into the nodes' new order, as given by `arrange`."""
    moved = np.empty_like(values)
    moved[number] = values
    return moved


def chains(sequences: Array, lengths: Array) -> tuple[Schedule, Array, Array]:
    """Schedule an ordinary LSTM over several sequences, each starting from the empty state.

    `sequences` has their entries end to end. Return the schedule, the entry that each state reads,
    and the state that follows each entry.
    """
    steps = np.arange(len(sequences)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    before = np.where(steps > 0, np.arange(len(steps)), 0)
    schedule, number = arrange(np.append(0, before)[None], np.append(0, steps + 1))
    return schedule, reorder(np.append(0, sequences), number), number[1:]
