"""Converts binary trees between spans, actions, and the number of REDUCEs after each word.

A tree is built on a stack. SHIFT pushes the next word, and REDUCE joins the top two items.
"""

import random
from collections.abc import Iterable, Sequence

Span = tuple[int, int]  # (i, j) covers words[i:j]


def parents_first(spans: Iterable[Span]) -> list[Span]:
    """Sort spans from left to right, with each span before the spans inside it."""
    return sorted(spans, key=lambda span: (span[0], -span[1]))


def reduces_of(spans: Iterable[Span], length: int) -> list[int]:
    """Return the number of REDUCEs after each word that builds the tree with these spans.

    The tree need not be binary. A phrase with more children is right-binarised: when it closes, it
    reduces everything that was pushed since it opened.
    """
    closing: list[list[int]] = [[] for _ in range(length)]
    for i, j in (*spans, (0, length)):
        closing[j - 1].append(i)
    stack: list[int] = []
    reduces = []
    for position, starts in enumerate(closing):
        stack.append(position)
        height, first = len(stack), min(starts, default=position)
        while stack[-1] > first:
            stack.pop()
        reduces.append(height - len(stack))
    return reduces


def spans_of(reduces: Sequence[int]) -> list[Span]:
    """Return the spans of the tree that has these REDUCE counts after its words, parents first."""
    stack, spans = [], []
    for position, count in enumerate(reduces):
        stack.append(position)
        for _ in range(count):
            stack.pop()
            spans.append((stack[-1], position + 1))
    return parents_first(spans)


def actions_of(reduces: Sequence[int]) -> str:
    """Return the actions as a string of S for SHIFT and R for REDUCE, such as `SSRSR`."""
    return "".join("S" + "R" * count for count in reduces)


def right_binarised(spans: Iterable[Span], length: int) -> list[Span]:
    """Return the spans of a tree made binary, by grouping each phrase's children from the right."""
    return spans_of(reduces_of(spans, length))


def right_branching(length: int) -> list[Span]:
    """Return the spans of the right-branching tree over `length` words: (a (b (c d)))."""
    return [(i, length) for i in range(length - 1)]


def left_branching(length: int) -> list[Span]:
    """Return the spans of the left-branching tree over `length` words: (((a b) c) d)."""
    return [(0, j) for j in range(length, 1, -1)]


def random_branching(length: int, generator: random.Random) -> list[Span]:
    """Return the spans of a random tree, made by splitting each span at a uniformly drawn point."""
    spans, pending = [], [(0, length)]
    while pending:
        i, j = pending.pop()
        if j - i > 1:
            spans.append((i, j))
            k = generator.randrange(i + 1, j)
            pending += [(k, j), (i, k)]
    return spans


def branching_counts(spans: Iterable[Span]) -> tuple[int, int]:
    """Count the phrases of two or more words that are a first child, and those that are a last."""
    phrases = {(i, j) for i, j in spans if j - i > 1}
    return len(phrases) - len({i for i, _ in phrases}), len(phrases) - len({j for _, j in phrases})
