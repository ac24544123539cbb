"""The labelled RNNG's actions, and the conversion between actions and trees.

Action `OPEN + n` opens a phrase with the nth label, and REDUCE closes the innermost open phrase.
SHIFT reads the next word; in the generator, where the paper calls it GEN, it generates the word.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from urnng.compute.jit import Array
from urnng.trees.tree import PHRASE, Phrase, Tree

SHIFT, REDUCE, OPEN = range(3)
NONE = -1  # pads a tree's actions, and stands for the action before the first


class States(NamedTuple):
    """A batch of parser states. Each field is [M].

    `stack` and `history` are the numbers of states in the stack LSTM and the action history's LSTM.
    """

    stack: Array
    history: Array
    sentence: Array
    position: Array  # the words shifted so far
    opened: Array  # the number of open phrases
    last: Array  # the action before

    def take(self, rows: Array) -> "States":
        """Return the states at these rows."""
        return States(*(field[rows] for field in self))

    def join(self, other: "States") -> "States":
        """Return these states followed by the others."""
        return States(*map(np.concatenate, zip(self, other, strict=True)))


def oracle(phrases: Sequence[Phrase], length: int, labels: Mapping[str, int]) -> list[int]:
    """Return the actions that build this tree, depth first and from left to right.

    A tree with no single root is given one.
    """
    actions = []
    for step in Tree.untagged([""] * length, phrases).walk():
        if not isinstance(step, Phrase):
            actions.append(REDUCE if step is None else SHIFT)
        else:
            actions.append(OPEN + labels[step.label or PHRASE])
    return actions


def phrases_of(actions: Iterable[int], labels: Sequence[str]) -> list[Phrase]:
    """Return the phrases that these actions build, with parents before children."""
    phrases: list[Phrase] = []
    opened, position = [], 0
    for action in actions:
        if action >= OPEN:
            opened.append(len(phrases))
            phrases.append(Phrase(position, 0, labels[action - OPEN]))
        elif action == REDUCE:
            index = opened.pop()
            phrases[index] = phrases[index]._replace(end=position)
        position += action == SHIFT
    return phrases


def legal(opened: Array, last: Array, left: Array | None, max_open: int) -> Array:
    """Return whether each state may SHIFT, REDUCE and OPEN, as [M, 3].

    `left` has the number of words still to be read. It is None for the generator, which cannot know
    that.
    """
    allowed = np.stack([opened > 0, (opened > 0) & (last < OPEN), opened < max_open], axis=1)
    if left is not None:
        allowed &= np.stack([left > 0, (opened > 1) | (left == 0), left > 0], axis=1)
    return allowed
