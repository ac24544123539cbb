"""Finds the single most probable labelled tree under a grammar, by the Viterbi algorithm."""

from typing import NamedTuple

import numpy as np

from urnng.compute.jit import Array, kernel
from urnng.trees.tree import Phrase

_NEVER = -1e30


class Table(NamedTuple):
    """A grammar's rules as log-probabilities. Symbols are A nonterminals, then T preterminals."""

    root: Array  # [A+T]
    children: Array  # [A, A+T, A+T]; if a parent draws each child by itself, [2, A, A+T]
    independent: bool


def symbol_names(nonterminals: int, preterminals: int) -> list[str]:
    """Return the names N0, N1, ... of the nonterminals, then T0, T1, ... of the preterminals."""
    return [*(f"N{a}" for a in range(nonterminals)), *(f"T{t}" for t in range(preterminals))]


@kernel
def _best_children(
    left: Array, right: Array, rules: Array, independent: bool, a: int
) -> tuple[float, int, int]:
    """Return the score and the two children of parent `a`'s best rule over two adjacent spans.

    `left` and `right` have each symbol's score over those spans.
    """
    if independent:
        lefts, rights = rules[0, a] + left, rules[1, a] + right
        b, c = int(lefts.argmax()), int(rights.argmax())
        return lefts[b] + rights[c], b, c
    best, first, second = -np.inf, 0, 0
    for b in range(len(left)):
        for c in range(len(right) if left[b] > _NEVER else 0):
            score = rules[a, b, c] + left[b] + right[c]
            if score > best:
                best, first, second = score, b, c
    return best, first, second


@kernel
def _chart(words: Array, rules: Array, independent: bool) -> Array:
    """Return the log-probability [N, N+1, A+T] of each symbol's best subtree over each span."""
    length, symbols = len(words), rules.shape[2]
    count = symbols - words.shape[1]
    chart = np.full((length, length + 1, symbols), _NEVER, np.float32)
    pairs = np.empty((symbols, symbols), np.float32)
    for i in range(length):
        chart[i, i + 1, count:] = words[i]
    for width in range(2, length + 1):
        for i in range(length - width + 1):
            j = i + width
            if independent:
                for k in range(i + 1, j):
                    for a in range(count):
                        score = _best_children(chart[i, k], chart[k, j], rules, True, a)[0]
                        chart[i, j, a] = max(chart[i, j, a], score)
                continue
            pairs[:] = _NEVER  # the best split for each two children, whatever their parent
            for k in range(i + 1, j):
                left, right = chart[i, k], chart[k, j]
                for b in range(symbols if k == i + 1 else count):
                    for c in range(symbols if k == j - 1 else count):
                        pairs[b, c] = max(pairs[b, c], left[b] + right[c])
            for a in range(count):
                chart[i, j, a] = (rules[a] + pairs).max()
    return chart


def viterbi(table: Table, words: Array) -> tuple[list[Phrase], list[str]]:
    """Map log p(word | preterminal) [N, T] to the best tree's phrases and its words' tags."""
    rules, length = np.ascontiguousarray(table.children, np.float32), len(words)
    chart = _chart(np.ascontiguousarray(words, np.float32), rules, table.independent)
    count = len(table.root) - words.shape[1]
    names, phrases, tags = symbol_names(count, words.shape[1]), [], []
    pending = [(0, length, int((chart[0, length] + table.root).argmax()))]
    while pending:
        i, j, symbol = pending.pop()
        if j - i == 1:
            tags.append(names[symbol])
            continue
        phrases.append(Phrase(i, j, names[symbol]))
        splits = {
            k: _best_children(chart[i, k], chart[k, j], rules, table.independent, symbol)
            for k in range(i + 1, j)
        }
        k = max(splits, key=lambda k: splits[k][0])
        pending += [(k, j, splits[k][2]), (i, k, splits[k][1])]
    return phrases, tags
