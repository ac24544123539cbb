"""Plans the scoring of B x K known trees, so that what they share is computed only once.

An item is anything that a stack can hold. Items are numbered in this order: the labels, the batch's
words end to end, and the composed phrases by height.
"""

from typing import NamedTuple

import numpy as np

from urnng.compute.jit import Array, kernel
from urnng.compute.schedule import Schedule, arrange, intern, reorder
from urnng.models.labelled_rnng.actions import NONE, OPEN, REDUCE, SHIFT, States


class Plan(NamedTuple):
    """The distinct phrases, stack states and histories of some trees, and each tree's steps.

    A context is a whole parser state, and a step is an action taken in a context.
    """

    phrases: list[tuple[Array, Array]]  # by height: the phrases' items end to end, and their counts
    stack: Schedule
    pushed: Array  # the item on top of each stack state
    history: Schedule
    heard: Array  # 1 + the last action of each history state
    contexts: States  # the distinct states in which an action is taken
    sources: Array  # [E] the context of each distinct step
    taken: Array  # [E] its action
    terms: Array  # [B, K, T] 1 + the step of each action; 0 for padding


@kernel
def _replay(
    actions: Array, lengths: Array, labels: int
) -> tuple[Array, Array, Array, Array, Array]:
    """Run every tree's actions on node numbers, to find the distinct histories, stacks and runs.

    A run is an open phrase's label and its children so far. Each node is a column of three
    integers: its two parts, then its level. Until `plan` numbers the phrases, the phrase that
    closes run r is item `leaves + r`.
    """
    sentences, samples, width = actions.shape
    room, leaves = 1 + sentences + (actions != NONE).sum(), labels + lengths.sum()
    history = np.zeros((3, room), np.int64)  # before, 1 + action, steps
    stack = np.zeros((3, room), np.int64)  # below, item, depth
    runs = np.zeros((3, room), np.int64)  # before, item, its highest item's height
    after = np.zeros((4, room), np.int64)  # of a history: stack, sentence, position, opened
    terms = np.zeros(actions.shape, np.int64)
    tables = np.empty((3, 1 << int(np.ceil(np.log2(2 * samples * width + 4)))), np.int64)
    under, open_runs = np.empty(width, np.int64), np.empty(width, np.int64)
    histories = stacks = run_count = 1
    first_word = labels
    for b in range(sentences):
        tables[:] = -1
        start = intern(tables[0], history, histories, 0, 0, 1)
        histories += 1
        after[1, start] = b
        for k in range(samples):
            node, top, position, opened = start, 0, 0, 0
            for step in range(width):
                action, height = actions[b, k, step], 0
                if action == NONE:
                    break
                if action == SHIFT:
                    item = first_word + position
                    position += 1
                elif action == REDUCE:
                    opened -= 1
                    top, item = under[opened], leaves + open_runs[opened]
                    height = 1 + runs[2, open_runs[opened]]
                else:
                    under[opened], open_runs[opened], item = top, 0, action - OPEN
                    opened += 1
                if opened:
                    run = open_runs[opened - 1]
                    run = intern(tables[2], runs, run_count, run, item, max(height, runs[2, run]))
                    run_count += run == run_count
                    open_runs[opened - 1] = run
                    top = intern(tables[1], stack, stacks, top, item, stack[2, top] + 1)
                    stacks += top == stacks
                node = intern(tables[0], history, histories, node, 1 + action, step + 2)
                histories += node == histories
                after[:, node] = top, b, position, opened
                terms[b, k, step] = node
        first_word += lengths[b]
    return history[:, :histories], after, stack[:, :stacks], runs[:, :run_count], terms


@kernel
def _members(runs: Array, closed: Array) -> tuple[Array, Array]:
    """Return the items of these runs, end to end, and how many each run has."""
    counts = np.zeros(len(closed), np.int64)
    for index, run in enumerate(closed):
        while run:
            run = runs[0, run]
            counts[index] += 1
    members, ends = np.empty(counts.sum(), np.int64), np.cumsum(counts)
    for index, run in enumerate(closed):
        for place in range(counts[index]):
            members[ends[index] - 1 - place], run = runs[1, run], runs[0, run]
    return members, counts


def plan(actions: Array, lengths: Array, labels: int) -> Plan:
    """Return the plan for trees given as actions [B, K, T], padded with NONE.

    The root phrase is never composed, because no action follows it.
    """
    history, after, stack, runs, terms = _replay(np.ascontiguousarray(actions), lengths, labels)
    leaves, runs = labels + int(lengths.sum()), np.ascontiguousarray(runs)
    closed = np.unique(stack[1][stack[1] >= leaves]) - leaves
    closed = closed[np.argsort(runs[2, closed], kind="stable")]
    items = np.arange(leaves + runs.shape[1])
    items[leaves + closed] = leaves + np.arange(len(closed))
    levels = np.split(closed, np.flatnonzero(np.diff(runs[2, closed])) + 1) if len(closed) else []
    stacks, stack_number = arrange(stack[:1], stack[2].copy())
    histories, history_number = arrange(history[:1], history[2].copy())
    stepped = history[1] > 0
    states, sources = np.unique(history[0, stepped], return_inverse=True)
    top, *facts = after[:, states]
    return Plan(
        phrases=[(items[m], counts) for m, counts in (_members(runs, level) for level in levels)],
        stack=stacks,
        pushed=reorder(items[stack[1]], stack_number),
        history=histories,
        heard=reorder(history[1], history_number),
        contexts=States._make(
            [stack_number[top], history_number[states], *facts, history[1, states] - 1]
        ),
        sources=sources,
        taken=history[1, stepped] - 1,
        terms=np.cumsum(stepped)[terms],
    )
